// Puts weights into the formats that have float32's range.
#include "formats.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace saker::kernels {
namespace {

constexpr uint32_t kSign = 0x80000000;

// Of a finite value, to the nearest that is finite and has no bits within `dropped`.
uint32_t rounded(float value, uint32_t dropped) {
  constexpr uint32_t kLargest = 0x7F7FFFFF;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits & kSign) | (std::min((bits & ~kSign) + dropped / 2 + 1, kLargest) & ~dropped);
}

// Of an infinity or a NaN, in the upper half of the word.
uint32_t specialBits(float value) {
  constexpr uint32_t kNan = 0x7FC00000;
  return std::isnan(value) ? kNan : std::bit_cast<uint32_t>(value);
}

}  // namespace

uint32_t tf32Bits(float value) {
  return std::isfinite(value) ? rounded(value, 0x1FFF) : specialBits(value);
}

uint16_t bfloatBits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t toEven = bits + 0x7FFF + (bits >> 16 & 1);
  return static_cast<uint16_t>((std::isfinite(value) ? toEven : specialBits(value)) >> 16);
}

std::array<uint16_t, kSplitParts> splitBits(float value) {
  const auto upper = [](uint32_t bits) { return static_cast<uint16_t>(bits >> 16); };
  if (!std::isfinite(value)) {
    // The first part gives its sign to an infinity in the data.
    return {upper(std::bit_cast<uint32_t>(std::copysign(1.0F, value))), 0,
            upper(specialBits(value))};
  }
  std::array<uint16_t, kSplitParts> parts{};
  for (uint16_t& part : parts) {
    const uint32_t bits = rounded(value, 0xFFFF);
    part = upper(bits);
    value -= std::bit_cast<float>(bits);
  }
  return parts;
}

}  // namespace saker::kernels
