// The threads that fill pinned memory, which need no GPU.
#include "copy_team.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <opencv2/core.hpp>

namespace saker {
namespace {

constexpr size_t kLarge = CopyTeam::kMostBytes;

cv::Mat noiseOf(size_t bytes, uint64_t seed) {
  cv::Mat noise(1, static_cast<int>(bytes), CV_8U);
  cv::RNG(seed).fill(noise, cv::RNG::UNIFORM, 1, 256);
  return noise;
}

TEST(CopyTeam, HasCopiedWhatWasAwaitedAndNothingBeyondTheEnd) {
  CopyTeam team(3);
  const CopyTeam::Turn turn = team.takeTurn(kLarge);
  ASSERT_TRUE(turn);
  const cv::Mat source = noiseOf(kLarge + 64, 1);
  cv::RNG random(2);
  for (int round = 0; round < 100; ++round) {
    const int bytes = round == 0 ? kLarge : random.uniform(1, 1 << random.uniform(1, 21));
    const auto* from = source.ptr<std::byte>() + round % 64;
    cv::Mat destination = cv::Mat::zeros(1, bytes + 1, CV_8U);
    auto* to = destination.ptr<std::byte>();
    {
      CopyTeam::Job job(team, to, from, bytes);
      job.await(bytes / 2);
      ASSERT_TRUE(std::equal(from, from + bytes / 2, to)) << bytes;
    }
    ASSERT_TRUE(std::equal(from, from + bytes, to)) << bytes;
    ASSERT_EQ(to[bytes], std::byte{0}) << bytes;
  }
}

TEST(CopyTeam, ServesOneCallerAtATime) {
  CopyTeam team(1);
  const auto getsTurn = [&] { return team.takeTurn(kLarge).owns_lock(); };
  CopyTeam::Turn turn = team.takeTurn(kLarge);
  EXPECT_FALSE(std::async(std::launch::async, getsTurn).get());
  turn = {};
  EXPECT_TRUE(std::async(std::launch::async, getsTurn).get());
}

TEST(CopyTeam, IsNotWokenForALoneSmallCopy) {
  CopyTeam team(1);
  EXPECT_FALSE(team.takeTurn(kLarge / 16));
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  EXPECT_FALSE(team.takeTurn(kLarge / 16));
  EXPECT_FALSE(CopyTeam(0).takeTurn(kLarge));
}

}  // namespace
}  // namespace saker
