// The ranges that each method chooses, and the scales that follow from them.
#include "calibrate/histogram.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace saker::test {
namespace {

// Laplace's distribution with the scale 1.
std::vector<float> heavyTailed(size_t count) {
  std::mt19937 bits(1);
  std::vector<float> values(count);
  for (float& value : values) {
    const float magnitude = -std::log(static_cast<float>((bits() >> 8) + 1) * 0x1p-24F);
    value = bits() % 2 == 0 ? magnitude : -magnitude;
  }
  return values;
}

Histogram histogramOf(const std::vector<float>& values) {
  Histogram histogram;
  histogram.add(values);
  return histogram;
}

TEST(Ranges, MinMaxKeepsTheFiniteExtremesAndZero) {
  const ValueRange range = histogramOf({3, 0.5F, NAN, INFINITY}).range(RangeMethod::MinMax, 0);
  EXPECT_EQ(range.low, 0);
  EXPECT_EQ(range.high, 3);
}

TEST(Ranges, PercentileIsThatOfTheSortedMagnitudesInAnyOrderOfSamples) {
  std::vector<float> values = heavyTailed(100000);
  const Histogram atOnce = histogramOf(values);
  std::ranges::sort(values, {}, [](float value) { return std::abs(value); });
  Histogram growing = histogramOf(std::vector<float>(5000, 0));
  for (size_t at = 0; at < values.size(); at += 100)
    growing.add(std::span(values).subspan(at, 100));
  const ValueRange range = growing.range(RangeMethod::Percentile, 99);
  EXPECT_NEAR(range.high, std::abs(values[98999]), 0.01);
  EXPECT_EQ(range.low, -range.high);
  EXPECT_EQ(range.high, atOnce.range(RangeMethod::Percentile, 99).high);
}

// For this distribution and 8 bits, 2 exp(-t) + t^2 / (3 * 4^8) is least at t = 9.9.
TEST(Ranges, SquaredErrorClipsNearTheKnownOptimum) {
  EXPECT_NEAR(histogramOf(heavyTailed(1000000)).range(RangeMethod::SquaredError, 0).high, 9.9, 0.7);
}

TEST(Ranges, EntropyDropsAnOutlierButNoneOfAnEvenSpread) {
  std::vector<float> values = heavyTailed(200000);
  values[0] = 120;
  const float threshold = histogramOf(values).range(RangeMethod::Entropy, 0).high;
  EXPECT_GT(threshold, 6);
  EXPECT_LT(threshold, 30);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i) / 200000;
  EXPECT_GT(histogramOf(values).range(RangeMethod::Entropy, 0).high, 0.99);
}

TEST(Ranges, GiveUsableScalesWhateverWasSeen) {
  for (const RangeMethod method : {RangeMethod::MinMax, RangeMethod::Percentile,
                                   RangeMethod::Entropy, RangeMethod::SquaredError}) {
    for (const float value : {0.0F, 1e-44F, -1.0F, 3e38F}) {
      const ValueRange range = histogramOf({value, 0}).range(method, 99);
      EXPECT_EQ(range.low + range.high, value);
      EXPECT_TRUE(std::isnormal(range.symmetric().scale) && std::isnormal(range.shifted().scale));
    }
  }
  EXPECT_TRUE((ValueRange{0, 510}.symmetric() == Quantization{DType::UInt8, 2, 0}));
  EXPECT_TRUE((ValueRange{-1, 254}.symmetric() == Quantization{DType::Int8, 2, 0}));
  EXPECT_TRUE((ValueRange{-10, 500}.shifted() == Quantization{DType::Int8, 2, -123}));
}

}  // namespace
}  // namespace saker::test
