// The hooks must not blind the sanitizer: it still finds a race between the parts of a loop.
#include <gtest/gtest.h>

#include <opencv2/core/utility.hpp>

#include "parallel.hpp"

namespace saker {
namespace {

constexpr int kParts = 4;
using Part = std::function<void(int64_t)>;

void loopOfOpenCv(const Part& part) {
  cv::parallel_for_({0, kParts}, [&](const cv::Range& range) { part(range.start); });
}

void loopOfOpenMp(const Part& part) {
  cpu::parallelFor(kParts, 1 << 20, [&](int64_t first, int64_t /*end*/) { part(first); });
}

class LoopDeathTest : public testing::TestWithParam<void (*)(const Part&)> {};

TEST_P(LoopDeathTest, HasARaceOnlyIfItsPartsShareAnElement) {
  testing::FLAGS_gtest_death_test_style = "threadsafe";
  std::vector<int64_t> counts(kParts);
  GetParam()([&](int64_t part) { ++counts[part]; });
  EXPECT_EQ(counts, std::vector<int64_t>(kParts, 1)) << "the loop needs a thread for each part";
  EXPECT_DEATH(GetParam()([&](int64_t /*part*/) { ++counts[0]; }), "data race");
}

INSTANTIATE_TEST_SUITE_P(, LoopDeathTest, testing::Values(loopOfOpenCv, loopOfOpenMp));

}  // namespace
}  // namespace saker
