// FP8 on the host: E4M3 floats, which have no infinity and one NaN of each sign.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace saker {

// Rounds to nearest, ties to even, and saturates.
inline uint8_t toFloat8(float value) {
  if (std::isnan(value)) return 0x7F;
  const float size = std::min(std::abs(value), 448.0F);
  // Floats near the anchor are spaced as the results are, so the addition does the rounding.
  constexpr uint32_t kSmallestNormal = 121U << 23;
  const uint32_t exponent = std::max(std::bit_cast<uint32_t>(size) & 0x7F800000, kSmallestNormal);
  const uint32_t anchor = exponent + (20U << 23);
  const uint32_t steps = std::bit_cast<uint32_t>(size + std::bit_cast<float>(anchor)) - anchor;
  return static_cast<uint8_t>(steps + ((exponent - kSmallestNormal) >> 20) +
                              (value < 0 ? 0x80 : 0));
}

constexpr float fromFloat8(uint8_t bits) {
  const int magnitude = bits & 0x7F;
  if (magnitude == 0x7F) return NAN;
  const int doublings = std::max(magnitude / 8 - 1, 0);
  const float size = static_cast<float>((magnitude - 8 * doublings) << doublings) * 0x1p-9F;
  return bits > 0x7F ? -size : size;
}

}  // namespace saker
