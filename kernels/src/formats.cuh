// Float32 on tensor cores, from sm_80 on. Code that uses this must not be built with fast math,
// which would flush the small parts of small numbers.
//
// Three bfloat16 parts hold all 24 bits of a float32, with its range, and six of their nine
// products give all but 2^-24 of the whole. Two parts of float16 or TF32 lose the last bit, which
// shows wherever terms cancel, and float16 would need scales too.
//
// Tensor cores truncate their sums. So a kernel takes the small products first, while the sum is
// small, and after kSplitTerms terms adds that sum to its total with an ordinary addition.
#pragma once

#include "formats.hpp"

namespace saker::kernels {

inline constexpr int kSplitTerms = 32;
inline constexpr int kSplitProducts = 6;

// Which parts of the rows and of the columns meet in a product, in the order to take them.
struct PartPair {
  int row;
  int column;
};

__host__ __device__ constexpr PartPair splitProduct(int index) {
  constexpr PartPair kPairs[kSplitProducts] = {{2, 0}, {0, 2}, {1, 1}, {1, 0}, {0, 1}, {0, 0}};
  return kPairs[index];
}

// Each word holds a part of both values, with `low`'s in its lower half.
//
// The first two parts saturate, so an infinity ends up in the last. That meets only the first part
// of the other operand, which has that operand's sign and is zero only if it is. Any other part
// could turn it into a NaN.
__device__ __forceinline__ void splitPair(float low, float high, uint32_t (&parts)[kSplitParts]) {
#pragma unroll
  for (int i = 0; i < kSplitParts - 1; ++i) {
    asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;" : "=r"(parts[i]) : "f"(high), "f"(low));
    low -= __uint_as_float(parts[i] << 16);
    high -= __uint_as_float(parts[i] & 0xFFFF0000);
  }
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(parts[kSplitParts - 1]) : "f"(high), "f"(low));
}

// Tensor cores would drop the low bits, which shrinks every layer's results a little.
__device__ __forceinline__ uint32_t roundToTf32(float value) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

}  // namespace saker::kernels
