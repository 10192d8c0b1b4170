// Loops over threads.
#include "parallel.hpp"

#include <gmock/gmock.h>

#include <cfenv>
#include <chrono>
#include <opencv2/core/utility.hpp>
#include <thread>

namespace saker::cpu {
namespace {

constexpr int64_t kHeavy = 1'000'000;

TEST(ParallelFor, VisitsEachItemOnce) {
  for (const int64_t count : {0, 1, 2, 1001}) {
    std::vector<int> visits(count);
    parallelFor(count, kHeavy, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_THAT(visits, testing::Each(1));
  }
}

TEST(ParallelFor, ThrowsAThreadsExceptionInTheCaller) {
  const auto failLast = [](int64_t /*begin*/, int64_t end) {
    if (end == 100) throw std::range_error("last");
  };
  EXPECT_THROW(parallelFor(100, kHeavy, failLast), std::range_error);
}

TEST(ParallelFor, ObeysOpenCvsNumberOfThreads) {
  const int before = cv::getNumThreads();
  cv::setNumThreads(1);
  parallelFor(100, kHeavy, [](int64_t begin, int64_t end) { EXPECT_EQ(end - begin, 100); });
  cv::setNumThreads(before);
}

TEST(ParallelFor, TakesOneThreadWhenOpenCvsAreOff) {
  // The change is noticed within a fraction of a second.
  const auto becomes = [](int count) {
    for (int trial = 0; trial < 500 && threadCount() != count; ++trial) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return threadCount() == count;
  };
  const int before = cv::getNumThreads();
  const int usual = threadCount();
  cv::setNumThreads(0);
  EXPECT_TRUE(becomes(1));
  parallelFor(100, kHeavy, [](int64_t begin, int64_t end) { EXPECT_EQ(end - begin, 100); });
  cv::setNumThreads(before);
  EXPECT_TRUE(becomes(usual));
}

TEST(InvalidFlag, IsSeenOnAnyThreadAndTheCallersIsKept) {
  const auto raiseInLast = [] {
    parallelFor(100, kHeavy, [](int64_t /*begin*/, int64_t end) {
      if (end == 100) std::feraiseexcept(FE_INVALID);
    });
  };
  EXPECT_TRUE(raisesInvalid(threadCount(), raiseInLast));
  std::feraiseexcept(FE_INVALID);
  EXPECT_FALSE(raisesInvalid(threadCount(), [] {}));
  EXPECT_NE(std::fetestexcept(FE_INVALID), 0);
  std::feclearexcept(FE_INVALID);
}

}  // namespace
}  // namespace saker::cpu
