// What kernels tell the host about a frame, through memory that both reach. Device code includes
// this too.
#pragma once

#include <cstdint>

#include "host_and_device.hpp"

namespace saker {

// An index that is not in [lowest, end). It is stored at once, so the parts belong together.
struct alignas(16) BadIndex {
  int64_t found = 0;
  int32_t lowest = 0;
  int32_t end = 0;  // 0 if there was none
};

struct Faults {
  BadIndex badIndex;
  uint32_t notFinite = 0;  // half has led to an infinity or a NaN

  bool any() const { return notFinite != 0 || badIndex.end != 0; }
};

// The largest finite magnitude in each of some parts of a tensor.
struct Peaks {
  static constexpr int kParts = 256;
  float parts[kParts] = {};
};

SAKER_HOST_DEVICE inline uint32_t scrambled(uint32_t bits) {
  bits = (bits ^ (bits >> 16)) * 0x45d9f3bU;
  bits = (bits ^ (bits >> 16)) * 0x45d9f3bU;
  return bits ^ (bits >> 16);
}

// A finite half's neighbour on either side. Equal values move alike, as they round alike, and
// neighbours move apart or together, so that no narrow band of values moves as a whole.
SAKER_HOST_DEVICE inline uint16_t dithered(uint16_t half, uint32_t seed) {
  constexpr uint16_t kLargest = 0x7bff;
  const uint16_t magnitude = half & 0x7fff;
  if (magnitude >= kLargest) return half;
  const bool grows = magnitude == 0 || ((half ^ scrambled((half >> 4) + (seed << 12))) & 1) != 0;
  return static_cast<uint16_t>(grows ? half + 1 : half - 1);
}

// One from each of `samples` equal runs of `count` elements, at a place that follows no pattern.
SAKER_HOST_DEVICE inline int64_t sampledIndex(int64_t sample, int64_t samples, int64_t count) {
  const int64_t first = sample * count / samples;
  const int64_t length = (sample + 1) * count / samples - first;
  return first + scrambled(static_cast<uint32_t>(sample)) % length;
}

}  // namespace saker
