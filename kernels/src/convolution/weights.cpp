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

// The swizzle exchanges the 16-byte pieces of a row, by the 128-byte line that the row lies in.
void packColumn(const uint16_t* filter, const std::vector<int>& sources, int column, int columns,
                int stepSize, uint16_t* packed) {
  const int swizzle = column * stepSize / 64 % (stepSize / 8) * 8;
  uint16_t* row = packed + column * stepSize;
  for (size_t first = 0; first < sources.size(); first += stepSize, row += columns * stepSize) {
    for (int i = 0; i < stepSize; ++i) row[i ^ swizzle] = filter[sources[first + i]];
  }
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

WeightPacking swizzledWeights(int outputChannels, int filterSize, int stepSize,
                              std::vector<int> sources, const std::string& order) {
  const int columns = divideUp(outputChannels, kColumnGroup) * kColumnGroup;
  const size_t bytes = sources.size() * columns * sizeof(uint16_t);
  const auto shared = std::make_shared<const std::vector<int>>(std::move(sources));
  return {"swizzled " + order + " " + std::to_string(stepSize), bytes,
          [=](const float* weights, void* packed) {
            if (columns != outputChannels) std::memset(packed, 0, bytes);
            std::vector<uint16_t> zeroAndFilter(1 + filterSize);
            uint16_t* filter = zeroAndFilter.data() + 1;
            for (int channel = 0; channel < outputChannels; ++channel, weights += filterSize) {
              for (int i = 0; i < filterSize; ++i) filter[i] = halfBits(weights[i]);
              packColumn(filter, *shared, columnOf(channel), columns, stepSize,
                         static_cast<uint16_t*>(packed));
            }
          }};
}

}  // namespace saker::kernels::convolution
