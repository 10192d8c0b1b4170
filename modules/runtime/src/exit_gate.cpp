// Counts the threads that are inside.
#include "runtime/exit_gate.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace saker {
namespace {

constexpr std::chrono::seconds kLongestExit(3);
// A call may be waiting for a stream of the executable's that will never go on.
constexpr std::chrono::seconds kLongestCall(20);

}  // namespace

bool ExitGate::isClosedHere() const {
  return closer_ != std::thread::id() && closer_ != std::this_thread::get_id();
}

bool ExitGate::enter() {
  const std::lock_guard lock(mutex_);
  const std::thread::id self = std::this_thread::get_id();
  if (isClosedHere() && std::ranges::count(inside_, self) == 0) return false;
  inside_.push_back(self);
  return true;
}

void ExitGate::leave() {
  const std::lock_guard lock(mutex_);
  const auto self = std::ranges::find(inside_, std::this_thread::get_id());
  if (self != inside_.end()) inside_.erase(self);  // a fork forgets all
  if (isClosedHere()) changed_.notify_all();
}

void ExitGate::pause() {
  std::unique_lock lock(mutex_);
  const auto isInside = [&] { return std::ranges::count(inside_, std::this_thread::get_id()) > 0; };
  if (isInside()) return;
  // The exit itself starts once the others have left.
  changed_.wait_for(lock, kLongestCall, [&] {
    return !isClosedHere() || std::ranges::count(inside_, closer_) == std::ssize(inside_);
  });
  if (changed_.wait_for(lock, kLongestExit, [&] { return !isClosedHere(); })) return;
  closer_ = {};
  changed_.notify_all();
}

bool ExitGate::passIfOpen(const std::function<void()>& work) {
  if (!enter()) return false;
  const std::unique_ptr<ExitGate, void (*)(ExitGate*)> leaving(
      this, [](ExitGate* gate) { gate->leave(); });
  work();
  return true;
}

void ExitGate::pass(const std::function<void()>& work) {
  try {
    while (!passIfOpen(work)) pause();
  } catch (...) {
    pause();
    throw;
  }
}

void ExitGate::requireOpen() {
  const std::lock_guard lock(mutex_);
  require(!isClosedHere(), "the process is exiting");
}

void ExitGate::close() {
  std::unique_lock lock(mutex_);
  closer_ = std::this_thread::get_id();
  changed_.wait_for(lock, kLongestCall,
                    [&] { return std::ranges::count(inside_, closer_) == std::ssize(inside_); });
}

}  // namespace saker
