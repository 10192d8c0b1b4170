// How many threads the program and its host allow.
#include "thread_count.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <opencv2/core/utility.hpp>

#include "cgroup.hpp"

namespace saker::cpu {
namespace {

bool openCvSplitsALoop() {
  std::atomic<bool> isSplit = false;
  cv::parallel_for_({0, 2}, [&](const cv::Range& part) { isSplit = part.size() == 1; });
  return isSplit;
}

// Built on TBB, OpenCV goes on reporting its earlier number after setNumThreads(0), and only its
// loops tell. A split loop wakes its pool, so that answer is kept for a while. It also splits none
// while another thread is in one, so that answer counts once it has lasted.
bool openCvHasThreadsOff() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kWhile(100);
  constexpr Clock::time_point kNever = Clock::time_point::max();
  static std::atomic<Clock::time_point> nextTrial = Clock::time_point::min();
  static std::atomic<Clock::time_point> offFrom = Clock::time_point::min();
  const Clock::time_point now = Clock::now();
  if (now < nextTrial.load()) return false;
  if (openCvSplitsALoop()) {
    nextTrial = now + kWhile;
    offFrom = kNever;
  } else if (offFrom.load() == kNever) {
    offFrom = now + kWhile;
  }
  return now >= offFrom.load();
}

}  // namespace

int mostThreads() {
  static const std::optional<int> kQuota = cgroupCpuLimit();
  const int allowed = std::clamp(cv::getNumThreads(), 1, omp_get_max_threads());
  return std::min(allowed, kQuota.value_or(allowed));
}

int threadCount() {
  const int most = mostThreads();
  return most > 1 && openCvHasThreadsOff() ? 1 : most;
}

}  // namespace saker::cpu
