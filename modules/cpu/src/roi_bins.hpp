// Which pixels each of RoiAlign's bins reads, and with what weights.
#pragma once

#include <algorithm>
#include <cmath>

#include "graph/ops/sampling.hpp"

namespace saker::cpu {

// One pixel's share in an interpolated value.
template <class T>
struct Tap {
  int64_t offset = 0;
  T weight = 0;
};
template <class T>
using Taps = std::vector<Tap<T>>;

// For each bin along one side of a box, two taps for each sample that falls on the map.
template <class T>
struct BinnedSide {
  std::vector<Taps<T>> bins;
  int64_t samplesPerBin = 0;

  bool leavesMap(int64_t bin) const { return std::ssize(bins[bin]) < 2 * samplesPerBin; }
};

template <class T>
BinnedSide<T> binSide(const ops::RoiAlign& op, T low, T high, int64_t bins, int64_t size) {
  // Only a box far larger than any map meets this bound, which keeps the work finite.
  constexpr int64_t kMostSamples = 1 << 14;
  const T shift = op.halfPixel ? T(0.5) : T(0);
  const T start = low * op.spatialScale - shift;
  const T extent = high * op.spatialScale - shift - start;
  const T binSize = (op.halfPixel ? extent : std::max(extent, T(1))) / static_cast<T>(bins);
  const int64_t samples =
      op.samplingRatio > 0
          ? op.samplingRatio
          : std::clamp<int64_t>(castValue<int64_t>(std::ceil(binSize)), 0, kMostSamples);

  BinnedSide<T> side{std::vector<Taps<T>>(bins), samples};
  for (int64_t bin = 0; bin < bins; ++bin) {
    for (int64_t sample = 0; sample < samples; ++sample) {
      T at = start + static_cast<T>(bin) * binSize +
             (static_cast<T>(sample) + T(0.5)) * binSize / static_cast<T>(samples);
      if (!(at >= -1 && at <= static_cast<T>(size))) continue;
      at = std::clamp(at, T(0), static_cast<T>(size - 1));
      const int64_t pixel = std::min(static_cast<int64_t>(at), size - 1);
      const T fraction = at - static_cast<T>(pixel);
      side.bins[bin].push_back({pixel, 1 - fraction});
      side.bins[bin].push_back({std::min(pixel + 1, size - 1), fraction});
    }
  }
  return side;
}

inline void checkImage(int64_t image, int64_t images) {
  require(image >= 0 && image < images, "expected an image in [0, ", images, "), found ", image);
}

}  // namespace saker::cpu
