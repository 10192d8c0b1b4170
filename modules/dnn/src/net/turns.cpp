// Notices calls that overlap, and inputs that one thread replaces under another.
#include "net/turns.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace saker {
namespace {

constexpr const char* kAdviceToShare =
    ". Copies of a Net or a Model are handles to one network: give each thread its own, from "
    "Net::share()";

const std::shared_ptr<void>& tokenOfThisThread() {
  thread_local const std::shared_ptr<void> kToken = std::make_shared<char>();
  return kToken;
}

bool isThisThread(const std::weak_ptr<void>& thread) {
  return thread.lock() == tokenOfThisThread();
}

}  // namespace

Turns::Turn::Turn(Turns& turns)
    : turns_(turns), isOutermost_(turns.holder_ != std::this_thread::get_id()) {
  if (!isOutermost_) return;
  turns_.calls_->begin();
  std::thread::id nobody;
  if (turns_.holder_.compare_exchange_strong(nobody, std::this_thread::get_id())) return;
  turns_.calls_->end();
  fail("another thread is using this network", kAdviceToShare);
}

Turns::Turn::~Turn() {
  if (!isOutermost_) return;
  turns_.holder_ = std::thread::id();
  turns_.calls_->end();
}

std::shared_ptr<void> Turns::beginAsynchronousCall() {
  calls_->begin();
  return {calls_.get(), [calls = calls_](void*) { calls->end(); }};
}

void Turns::noteSet(size_t input) {
  std::erase_if(claims_, [](const Claim& claim) { return claim.thread.expired(); });
  Claim* own = nullptr;
  for (Claim& claim : claims_) {
    if (claim.input != input) continue;
    claim.isReplaced = true;
    if (isThisThread(claim.thread)) own = &claim;
  }
  if (own == nullptr) own = &claims_.emplace_back(Claim{tokenOfThisThread(), input});
  own->isReplaced = own->wasRun = false;
  own->ownOutputs.clear();
}

void Turns::noteRun(const std::vector<GraphPort>& inputs, std::span<const std::string> outputs) {
  const auto wasComputedFrom = [](const Claim& claim, const std::string& output) {
    return std::ranges::count(claim.ownOutputs, std::hash<std::string>()(output)) > 0;
  };
  for (const Claim& claim : claims_) {
    if (!claim.isReplaced || claim.input >= inputs.size() || !isThisThread(claim.thread)) continue;
    const auto isRepeat = [&](const std::string& name) { return wasComputedFrom(claim, name); };
    require(claim.wasRun && (claim.ownOutputs.empty() || std::ranges::any_of(outputs, isRepeat)),
            "another thread has replaced the input '", inputs[claim.input].name,
            "' that this one set", kAdviceToShare);
  }
  for (Claim& claim : claims_) {
    if (!isThisThread(claim.thread)) {
      claim.wasRun = claim.wasRun || !claim.isReplaced;
    } else if (claim.isReplaced) {
      claim.ownOutputs.clear();  // it has gone on to another thread's inputs
    } else {
      claim.wasRun = true;
      for (const std::string& name : outputs) {
        if (!wasComputedFrom(claim, name))
          claim.ownOutputs.push_back(std::hash<std::string>()(name));
      }
    }
  }
}

void Turns::notePrepared() {
  for (Claim& claim : claims_) claim.wasRun = claim.wasRun || !claim.isReplaced;
}

}  // namespace saker
