// What is kept of a tensor's values over any number of samples, and the range chosen from it.
#pragma once

#include "compile/int8.hpp"

namespace saker {

enum class RangeMethod : uint8_t { MinMax, Percentile, Entropy, SquaredError };

// Counts magnitudes in a fixed number of bins, whose width doubles when a larger one comes. Zeros
// are exact at any scale, so they are not counted; nor is what is not finite.
class Histogram {
 public:
  void add(std::span<const float> values);
  ValueRange extremes() const { return extremes_; }
  // `percentile` is from 0 to 100.
  ValueRange range(RangeMethod method, double percentile) const;

 private:
  void widenTo(float magnitude);

  ValueRange extremes_;
  double binWidth_ = 0;  // a power of two; 0 while nothing is counted
  std::vector<int64_t> counts_;
};

}  // namespace saker
