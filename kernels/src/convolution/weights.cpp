// The orders in which convolution kernels read their weights.
#include "convolution/weights.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

namespace saker::kernels::convolution {
namespace {

// Rounds to nearest, ties to even, by letting a float addition drop the low bits. Free of
// branches, since a network has tens of millions of weights.
uint16_t halfBits(float value) {
  constexpr uint32_t kInfinity = 0x7F800000;
  constexpr uint32_t kSmallestNormal = 113U << 23;
  constexpr uint32_t kOverflow = 143U << 23;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = std::min(bits & 0x7FFFFFFF, kOverflow);
  const uint32_t exponent = std::max(magnitude & kInfinity, kSmallestNormal);
  const uint32_t anchor = exponent + (13U << 23);
  const float sum = std::bit_cast<float>(magnitude) + std::bit_cast<float>(anchor);
  const uint32_t half =
      std::bit_cast<uint32_t>(sum) - anchor + ((exponent - kSmallestNormal) >> 13);
  const uint32_t notANumber = (bits & 0x7FFFFFFF) > kInfinity ? 0x200 : 0;
  return static_cast<uint16_t>((bits >> 16 & 0x8000) | half | notANumber);
}

// A thread of a tensor-core product holds two neighbouring columns in every eight. In this order,
// its four pairs of a group are eight neighbouring channels, which it stores at once.
int columnOf(int channel) {
  const int within = channel % kColumnGroup;
  return channel - within + within % 8 / 2 * 8 + within / 8 * 2 + within % 2;
}

// Where a column's products go, in elements.
struct ColumnPlace {
  int64_t first;
  int64_t stepStride;
  int swizzle;  // is exclusive-ored into the place within a step
};

WeightPacking matrixWeights(const std::string& kind, ProductOrder products, int stepSize,
                            const std::function<ColumnPlace(int64_t column)>& placeOf) {
  const auto order = std::make_shared<const ProductOrder>(std::move(products));
  const size_t bytes =
      order->sources.size() * paddedColumns(order->outputChannels) * sizeof(uint16_t);
  const auto pack = [=](const float* weights, void* packed) {
    const auto& [name, channels, filterSize, sources] = *order;
    if (channels % kColumnGroup != 0) std::memset(packed, 0, bytes);
    std::vector<uint16_t> zeroAndFilter(1 + filterSize);
    uint16_t* filter = zeroAndFilter.data() + 1;
    for (int channel = 0; channel < channels; ++channel, weights += filterSize) {
      std::transform(weights, weights + filterSize, filter, [](float x) { return halfBits(x); });
      const ColumnPlace place = placeOf(columnOf(channel));
      uint16_t* row = static_cast<uint16_t*>(packed) + place.first;
      for (size_t first = 0; first < sources.size(); first += stepSize, row += place.stepStride) {
        for (int i = 0; i < stepSize; ++i) row[i ^ place.swizzle] = filter[sources[first + i]];
      }
    }
  };
  return {kind + " " + std::to_string(stepSize) + " " + order->name, bytes, pack};
}

}  // namespace

WeightPacking tapMajorWeights(const Geometry& geometry) {
  const int64_t filters = geometry.outputChannels;
  const int64_t channels = geometry.inputChannels / geometry.groups;
  const int64_t taps = geometry.taps();
  return {"tap-major", filters * channels * taps * sizeof(float),
          [=](const float* weights, void* packed) {
            for (int64_t filter = 0; filter < filters; ++filter) {
              for (int64_t channel = 0; channel < channels; ++channel) {
                for (int64_t tap = 0; tap < taps; ++tap) {
                  static_cast<float*>(packed)[(tap * channels + channel) * filters + filter] =
                      *weights++;
                }
              }
            }
          }};
}

// The swizzle exchanges the 16-byte pieces of a row, by the 128-byte line that the row lies in.
WeightPacking swizzledWeights(ProductOrder order, int stepSize) {
  const int64_t columns = paddedColumns(order.outputChannels);
  return matrixWeights("swizzled", std::move(order), stepSize, [=](int64_t column) {
    const auto swizzle = static_cast<int>(column * stepSize / 64 % (stepSize / 8) * 8);
    return ColumnPlace{column * stepSize, columns * stepSize, swizzle};
  });
}

WeightPacking fragmentWeights(ProductOrder order) {
  const int64_t products = std::ssize(order.sources);
  return matrixWeights("fragments", std::move(order), kFragmentStep, [=](int64_t column) {
    const int64_t within = column % kColumnGroup;
    return ColumnPlace{(column - within) * products + within * kFragmentStep,
                       kColumnGroup * kFragmentStep, 0};
  });
}

WeightPacking spreadWeights(const Geometry& geometry, const WeightPacking& pointwise) {
  const int64_t taps = geometry.spreadPixels();
  const int64_t filters = geometry.outputChannels / taps;
  const int64_t channels = geometry.inputChannels;
  const auto pack = [=](const float* weights, void* packed) {
    std::vector<float> rows(taps * filters * channels);
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t i = 0; i < filters * taps; ++i) {
        rows[(i % taps * filters + i / taps) * channels + channel] = *weights++;
      }
    }
    pointwise.pack(rows.data(), packed);
  };
  return {"spread " + pointwise.form, pointwise.bytes, pack};
}

}  // namespace saker::kernels::convolution
