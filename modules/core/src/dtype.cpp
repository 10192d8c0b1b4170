// Element types and the conversions of the 16-bit floats.
#include "core/dtype.hpp"

#include <array>
#include <bit>

#include "core/error.hpp"

namespace saker {
namespace {

struct TypeFacts {
  std::string_view name;
  size_t size;
};

constexpr std::array<TypeFacts, 13> kTypes{{{"float32", 4},
                                            {"float64", 8},
                                            {"int8", 1},
                                            {"int16", 2},
                                            {"int32", 4},
                                            {"int64", 8},
                                            {"uint8", 1},
                                            {"uint16", 2},
                                            {"uint32", 4},
                                            {"uint64", 8},
                                            {"bool", 1},
                                            {"float16", 2},
                                            {"bfloat16", 2}}};

constexpr uint32_t kSign = 0x80000000U;
constexpr uint32_t kInfinity = 0x7F800000U;
constexpr uint32_t kExponentGap = (127U - 15U) << 23;  // between the two formats' biases

// Drops the low `bits` bits, rounding to nearest even.
constexpr uint32_t roundedShift(uint32_t value, int bits) {
  return (value + (1U << (bits - 1)) - 1 + ((value >> bits) & 1U)) >> bits;
}

}  // namespace

size_t sizeOf(DType type) { return kTypes[static_cast<size_t>(type)].size; }

std::string_view nameOf(DType type) { return kTypes[static_cast<size_t>(type)].name; }

void failOnType(DType type) { fail("the type ", type, " is not supported here"); }

uint16_t toFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & ~kSign;
  uint32_t half = 0;
  if (magnitude >= std::bit_cast<uint32_t>(65536.0F)) {
    half = magnitude > kInfinity ? 0x7E00U : 0x7C00U;
  } else if (magnitude >= std::bit_cast<uint32_t>(0x1p-14F)) {
    half = roundedShift(magnitude - kExponentGap, 13);
  } else {
    // Floats near 0.5 are spaced as subnormal halves are, so the addition does the rounding.
    half = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
           std::bit_cast<uint32_t>(0.5F);
  }
  return static_cast<uint16_t>(((bits & kSign) >> 16) | half);
}

uint16_t toBFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool isNan = (bits & ~kSign) > kInfinity;
  return static_cast<uint16_t>(isNan ? (bits >> 16) | 0x40U : roundedShift(bits, 16));
}

float fromFloat16(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFFU;
  uint32_t single = (magnitude << 13) + kExponentGap;
  if (magnitude >= 0x7C00U) single = (magnitude << 13) | kInfinity;
  if (magnitude < 0x400U)
    single = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(single | ((bits & 0x8000U) << 16));
}

float fromBFloat16(uint16_t bits) {
  return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
}

}  // namespace saker
