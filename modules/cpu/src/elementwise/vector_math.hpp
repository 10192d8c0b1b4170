// What loops over floats need in order to be vectorised.
#pragma once

#include <bit>
#include <cstdint>

// Compiles a function a second time for AVX2, to be chosen when the program loads. Clang cannot do
// that to templates, and ThreadSanitizer has not started when the choice is made.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define SAKER_WIDE_VECTORS __attribute__((target_clones("default", "avx2")))
#else
#define SAKER_WIDE_VECTORS
#endif

namespace saker::cpu {

// Within 2 ulp, over the whole range.
[[gnu::always_inline]] inline float vectorExp(float x) {
  // Adding this leaves the nearest integer in the low bits of the sum.
  constexpr float kRounder = 12582912.0F;
  constexpr float kLog2High = 0.693359375F;
  constexpr float kLog2Low = -2.12194440e-4F;
  x = x < -104.0F ? -104.0F : x;
  x = x > 89.0F ? 89.0F : x;
  const float shifted = x * 1.44269504F + kRounder;
  const float power = shifted - kRounder;
  const float rest = x - power * kLog2High - power * kLog2Low;
  float series = 1.0F / 5040;
  series = series * rest + 1.0F / 720;
  series = series * rest + 1.0F / 120;
  series = series * rest + 1.0F / 24;
  series = series * rest + 1.0F / 6;
  series = series * rest + 0.5F;
  series = series * rest * rest + rest + 1;
  // Two factors, as 2^power alone may lie outside the normal floats.
  const int32_t exponent = std::bit_cast<int32_t>(shifted) - std::bit_cast<int32_t>(kRounder);
  const int32_t half = exponent >> 1;
  return series * std::bit_cast<float>((half + 127) << 23) *
         std::bit_cast<float>((exponent - half + 127) << 23);
}

inline double vectorExp(double x) { return __builtin_exp(x); }

}  // namespace saker::cpu
