// What loops over floats need in order to be vectorised.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

// Compiles a function again for AVX2 with FMA and for AVX-512, to be chosen when the program loads.
// Clang cannot do that to templates, and ThreadSanitizer has not started when the choice is made.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define SAKER_WIDE_VECTORS __attribute__((target_clones("default", "arch=x86-64-v3", "avx512f")))
#else
#define SAKER_WIDE_VECTORS
#endif

namespace saker::cpu {

// Adding this leaves the nearest integer in the low bits of the sum.
inline constexpr float kRounder = 12582912.0F;

// Within 2 ulp, over the whole range.
[[gnu::always_inline]] inline float vectorExp(float x) {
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

// The coefficient of the highest power comes first.
template <std::size_t kCount>
[[gnu::always_inline]] inline float polynomial(const std::array<float, kCount>& coefficients,
                                               float x) {
  float sum = coefficients[0];
#pragma GCC unroll 8
  for (std::size_t i = 1; i < kCount; ++i) sum = sum * x + coefficients[i];
  return sum;
}

// Within 3 ulp. The two are least-squares fits of erf(x) / x over x * x below 1, and of
// log(1 - erf(x)) over x - 1 up to 4, from where the result is 1.
[[gnu::always_inline]] inline float vectorErf(float x) {
  constexpr std::array kNear{8.00623529e-05F, -0.000805358228F, 0.00519294152F, -0.0268560629F,
                             0.112836346F,    -0.376126289F,    1.12837923F};
  constexpr std::array kFar{-2.09536065e-05F, 0.000285601418F, -0.00200402318F, 0.0100387894F,
                            -0.0415598191F,   -0.843107879F,   -2.63896751F,    -1.84960556F};
  const float size = __builtin_fabsf(x) > 4 ? 4 : __builtin_fabsf(x);
  const float near = size * polynomial(kNear, size * size);
  const float far = 1 - vectorExp(polynomial(kFar, size - 1));
  return __builtin_copysignf(size < 1 ? near : far, x);
}

inline double vectorErf(double x) { return __builtin_erf(x); }

// Within 2e-7 times x, as it would be through erf, at half the cost. The two are minimax fits of
// log2 of the normal distribution's tail up to 6, from where it counts as 0, and of 2^x around 0.
[[gnu::always_inline]] inline float vectorGelu(float x) {
  constexpr std::array kLogTail{-1.80165398e-06F, 2.85334263e-05F, -0.000141683093F,
                                -0.000228065808F, 0.00716193533F,  -0.0525507219F,
                                -0.459194541F,    -1.15110636F,    -1.0F};
  constexpr std::array kPower{0.00132647494F, 0.00967152044F, 0.0555073358F,
                              0.240222424F,   0.693147004F,   1.0F};
  const float size = __builtin_fabsf(x);
  const float logarithm = polynomial(kLogTail, size);
  const float shifted = logarithm + kRounder;
  const float power = polynomial(kPower, logarithm - (shifted - kRounder));
  const uint32_t exponent = std::bit_cast<uint32_t>(shifted) << 23;
  const float tail = size < 6 ? std::bit_cast<float>(std::bit_cast<uint32_t>(power) + exponent) : 0;
  return x * (x < 0 ? tail : 1 - tail);
}

}  // namespace saker::cpu
