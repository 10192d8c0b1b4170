// Each thread takes the next chunk, so nobody waits for a helper that has yet to wake.
#include "copy_team.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/forks.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace saker {
namespace {

// To wake a thread takes longer than a small copy, so the helpers spin between frames this close.
constexpr auto kSpinTime = std::chrono::microseconds(500);
constexpr size_t kBytesWorthWaking = size_t{2} << 20;

// The GPU reads lines faster from memory than from the caches of several cores.
void copyPastCaches(std::byte* to, const std::byte* from, size_t bytes) {
  size_t done = 0;
#ifdef __x86_64__
  for (; done + 4 * sizeof(__m128i) <= bytes; done += 4 * sizeof(__m128i)) {
    auto* line = reinterpret_cast<__m128i*>(to + done);
    const auto* source = reinterpret_cast<const __m128i_u*>(from + done);
    for (int i = 0; i < 4; ++i) _mm_stream_si128(line + i, _mm_loadu_si128(source + i));
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

void spinOnce() {
#ifdef __x86_64__
  _mm_pause();
#endif
}

}  // namespace

CopyTeam::Job::Job(CopyTeam& team, std::byte* to, const std::byte* from, size_t bytes)
    : team_(team) {
  team.to_ = to;
  team.from_ = from;
  team.bytes_ = bytes;
  for (size_t i = 0; i < team.chunks(); ++i) {
    team.isCopied_[i].store(false, std::memory_order_relaxed);
  }
  team.chunksLeft_ = team.chunks();
  team.wakeHelpers();
}

// The helpers must be done with the caller's memory.
CopyTeam::Job::~Job() { await(team_.bytes_); }

void CopyTeam::Job::await(size_t bytes) {
  while (done_ < bytes) {
    if (team_.isCopied_[done_ / kChunkBytes].load(std::memory_order_acquire)) {
      done_ += kChunkBytes;
    } else if (!team_.copyChunk()) {
      spinOnce();
    }
  }
}

std::shared_ptr<CopyTeam> CopyTeam::shared(int helpers) {
  static std::mutex mutex;
  static std::weak_ptr<CopyTeam> last;
  const std::lock_guard lock(mutex);
  if (std::shared_ptr<CopyTeam> team = last.lock()) return team;
  std::shared_ptr<CopyTeam> team(new CopyTeam(helpers), [depth = forkDepth()](CopyTeam* unused) {
    if (forkDepth() == depth) delete unused;  // a child of fork has no helpers to join
  });
  last = team;
  return team;
}

CopyTeam::~CopyTeam() {
  closing_ = true;
  wakeHelpers();
  for (std::thread& helper : helpers_) helper.join();
}

CopyTeam::Turn CopyTeam::takeTurn(size_t bytes) {
  Turn turn(turn_, std::try_to_lock);
  if (!turn || helperCount_ == 0) return {};
  const auto now = std::chrono::steady_clock::now();
  const bool comesSoon = now - std::exchange(lastAsked_, now) < kSpinTime;
  if (!comesSoon && bytes < kBytesWorthWaking) return {};
  while (helpers_.size() < helperCount_) helpers_.emplace_back([this] { help(); });
  return turn;
}

void CopyTeam::wakeHelpers() {
  ++alarms_;
  alarms_.notify_all();
}

bool CopyTeam::copyChunk() {
  size_t left = chunksLeft_;
  do {
    if (left == 0) return false;
  } while (!chunksLeft_.compare_exchange_weak(left, left - 1));
  const size_t chunk = chunks() - left;
  const size_t offset = chunk * kChunkBytes;
  copyPastCaches(to_ + offset, from_ + offset, std::min(kChunkBytes, bytes_ - offset));
  isCopied_[chunk].store(true, std::memory_order_release);
  return true;
}

void CopyTeam::help() {
  const auto now = std::chrono::steady_clock::now;
  while (true) {
    const uint32_t alarms = alarms_;
    if (closing_) return;
    for (auto busy = now(); now() - busy < kSpinTime; spinOnce()) {
      while (copyChunk()) busy = now();
    }
    alarms_.wait(alarms);
  }
}

}  // namespace saker
