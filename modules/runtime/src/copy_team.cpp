// Each thread takes the next chunk, so nobody waits for a helper that has yet to wake.
#include "copy_team.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace saker {
namespace {

using Clock = std::chrono::steady_clock;

// To wake a thread takes longer than a small copy, so the helpers spin between frames this close.
constexpr auto kSpinTime = std::chrono::microseconds(500);
constexpr size_t kBytesWorthWaking = size_t{2} << 20;

bool streams = false;

void copyBytes(std::byte* to, const std::byte* from, size_t bytes) {
  size_t done = 0;
#ifdef __x86_64__
  if (streams) {
    for (; done + 64 <= bytes; done += 64) {
      for (size_t i = done; i < done + 64; i += 16) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + i),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
      }
    }
    _mm_sfence();
  }
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

void relax() {
#ifdef __x86_64__
  _mm_pause();
#endif
}

}  // namespace

int uploadSwitch(const char* name, int usual) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : usual;
}

CopyTeam::Job::Job(CopyTeam& team, std::byte* to, const std::byte* from, size_t bytes)
    : team_(team), turn_(team.turn_, std::try_to_lock), to_(to), from_(from), bytes_(bytes) {
  if (turn_) team.post(to, from, bytes);
}

// The helpers must be done with the caller's memory.
CopyTeam::Job::~Job() { await(bytes_); }

void CopyTeam::Job::await(size_t bytes) {
  if (!turn_ && done_ < bytes) {
    copyBytes(to_ + done_, from_ + done_, bytes - done_);
    done_ = bytes;
  }
  while (done_ < bytes) {
    if (team_.isCopied_[done_ / kChunkBytes].load(std::memory_order_acquire)) {
      done_ += kChunkBytes;
    } else if (!team_.copyChunk()) {
      relax();
    }
  }
}

std::shared_ptr<CopyTeam> CopyTeam::shared() {
  static std::mutex mutex;
  static std::weak_ptr<CopyTeam> last;
  const std::lock_guard lock(mutex);
  std::shared_ptr<CopyTeam> team = last.lock();
  streams = uploadSwitch("SAKER_X_NT", 0) != 0;
  if (!team) last = team = std::make_shared<CopyTeam>(uploadSwitch("SAKER_X_HELPERS", 0));
  return team;
}

CopyTeam::CopyTeam(int helpers) {
  for (int i = 0; i < helpers; ++i) helpers_.emplace_back([this] { help(); });
}

CopyTeam::~CopyTeam() {
  closing_ = true;
  ++alarms_;
  alarms_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void CopyTeam::post(std::byte* to, const std::byte* from, size_t bytes) {
  to_ = to;
  from_ = from;
  bytes_ = bytes;
  const size_t chunks = (bytes + kChunkBytes - 1) / kChunkBytes;
  for (size_t i = 0; i < chunks; ++i) isCopied_[i].store(false, std::memory_order_relaxed);
  chunksLeft_ = chunks;
  const Clock::time_point now = Clock::now();
  if (bytes >= kBytesWorthWaking || now - lastPosted_ < kSpinTime) {
    ++alarms_;
    alarms_.notify_all();
  }
  lastPosted_ = now;
}

bool CopyTeam::copyChunk() {
  size_t left = chunksLeft_;
  do {
    if (left == 0) return false;
  } while (!chunksLeft_.compare_exchange_weak(left, left - 1));
  const size_t chunk = (bytes_ + kChunkBytes - 1) / kChunkBytes - left;
  const size_t offset = chunk * kChunkBytes;
  copyBytes(to_ + offset, from_ + offset, std::min(kChunkBytes, bytes_ - offset));
  isCopied_[chunk].store(true, std::memory_order_release);
  return true;
}

void CopyTeam::help() {
  while (true) {
    const uint32_t alarms = alarms_;
    if (closing_) return;
    for (Clock::time_point busy = Clock::now(); Clock::now() - busy < kSpinTime; relax()) {
      while (copyChunk()) busy = Clock::now();
    }
    alarms_.wait(alarms);
  }
}

}  // namespace saker
