// Element types.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "saker/types.hpp"

namespace saker {

// Float16 and BFloat16 are ways to store a Float32 value: no op computes in them.
using DType = ElementType;

size_t sizeOf(DType type);
std::string_view nameOf(DType type);

constexpr bool isStorageOnly(DType type) { return type >= DType::Float16; }
constexpr bool isFloat(DType type) { return type <= DType::Float64 || isStorageOnly(type); }
constexpr bool isInteger(DType type) { return type >= DType::Int8 && type <= DType::UInt64; }
constexpr DType computedAs(DType type) { return isStorageOnly(type) ? DType::Float32 : type; }

#define SAKER_COMPUTE_TYPES(X) \
  X(Float32, float)            \
  X(Float64, double)           \
  X(Int8, int8_t)              \
  X(Int16, int16_t)            \
  X(Int32, int32_t)            \
  X(Int64, int64_t)            \
  X(UInt8, uint8_t)            \
  X(UInt16, uint16_t)          \
  X(UInt32, uint32_t)          \
  X(UInt64, uint64_t)          \
  X(Bool, bool)

template <class T>
constexpr DType dtypeOf() {
#define SAKER_MATCH(name, type) \
  if constexpr (std::is_same_v<T, type>) return DType::name;
  SAKER_COMPUTE_TYPES(SAKER_MATCH)
#undef SAKER_MATCH
}

[[noreturn]] void failOnType(DType type);

// Calls `visit(T{})` with the C++ type of `type`.
template <class Visit>
decltype(auto) withType(DType type, Visit&& visit) {
  switch (type) {
#define SAKER_CASE(name, cpp) \
  case DType::name:           \
    return visit(static_cast<cpp>(0));
    SAKER_COMPUTE_TYPES(SAKER_CASE)
#undef SAKER_CASE
    default:
      failOnType(type);
  }
}

// The same for ops that take floating-point values only.
template <class Visit>
decltype(auto) withFloatType(DType type, Visit&& visit) {
  if (type == DType::Float64) return visit(0.0);
  if (type != DType::Float32) failOnType(type);
  return visit(0.0F);
}

// A cast with no undefined case: a float becomes an integer through int64, where it saturates, and
// NaN becomes 0.
template <class To, class From>
constexpr To castValue(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    constexpr auto kLimit = static_cast<From>(1ULL << 63);
    if (__builtin_isnan(value)) return 0;
    if (std::is_same_v<To, uint64_t> && value >= kLimit) {
      return static_cast<To>(value < 2 * kLimit ? static_cast<uint64_t>(value) : UINT64_MAX);
    }
    if (value >= kLimit || value < -kLimit)
      return static_cast<To>(value > 0 ? INT64_MAX : INT64_MIN);
    return static_cast<To>(static_cast<int64_t>(value));
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8_t is a number
  }
}

// Both round to nearest, ties to even.
uint16_t toFloat16(float value);
uint16_t toBFloat16(float value);
float fromFloat16(uint16_t bits);
float fromBFloat16(uint16_t bits);

inline constexpr int kBitsLostInHalf = 13;
inline constexpr int kBitsLostInBFloat16 = 16;

// Rounds as they do, but keeps float32's range. It also vectorises.
constexpr float withoutLowBits(float value, int lostBits) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t toEven = (1U << (lostBits - 1)) - 1 + (bits >> lostBits & 1);
  const auto rounded = std::bit_cast<float>((bits + toEven) >> lostBits << lostBits);
  return __builtin_isnan(value) ? value : rounded;
}

}  // namespace saker
