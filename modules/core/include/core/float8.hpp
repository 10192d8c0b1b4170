// FP8 on the host: E4M3 floats, which have no infinity and one NaN of each sign.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace saker {

// Rounds to nearest, ties to even, and saturates.
inline uint8_t toFloat8(float value) {
  if (std::isnan(value)) return 0x7F;
  const float size = std::min(std::abs(value), 448.0F);
  const int exponent = std::ilogb(std::max(size, 0x1p-6F));
  const int steps = static_cast<int>(std::nearbyint(std::ldexp(size, 3 - exponent)));
  return static_cast<uint8_t>(steps + 8 * (exponent + 6) + (value < 0 ? 0x80 : 0));
}

constexpr float fromFloat8(uint8_t bits) {
  const int magnitude = bits & 0x7F;
  if (magnitude == 0x7F) return NAN;
  const int doublings = std::max(magnitude / 8 - 1, 0);
  const float size = static_cast<float>((magnitude - 8 * doublings) << doublings) * 0x1p-9F;
  return bits > 0x7F ? -size : size;
}

}  // namespace saker
