// A warp's products on tensor cores: 16 rows by 8 columns, of float16 with float32 sums or of 8-bit
// integers with 32-bit sums.
//
// Lane 4g + t gives operands for rows g (upper) and g + 8 (lower) and for column g. It gets the
// sums of those rows in columns 2t and 2t + 1.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// One instruction on two words of each operand, from sm_80 on. `as` is the sums' constraint.
#define SAKER_MMA(form, as, sums, upper, lower, column)                                           \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : as(sums[0]), as(sums[1]), as(sums[2]), as(sums[3])                                        \
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y))

// Eight products for two rows and two columns. The order of the products within a step is free as
// long as both operands agree, so a thread's words are neighbours in memory.
__device__ __forceinline__ void multiplyAdd(float (&sums)[4], uint32_t upper, uint32_t lower,
                                            uint32_t column) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper), "r"(lower), "r"(column));
}

// Sixteen products. From sm_80 on they can be of bfloat16.
template <ElementType kType = ElementType::Float16>
__device__ __forceinline__ void multiplyAdd(float (&sums)[4], uint2 upper, uint2 lower,
                                            uint2 column) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kType == ElementType::Float16) {
    SAKER_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f", sums, upper, lower, column);
  } else {
    SAKER_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f", sums, upper, lower, column);
  }
#else
  if (kType != ElementType::Float16) __trap();
  multiplyAdd(sums, upper.x, lower.x, column.x);
  multiplyAdd(sums, upper.y, lower.y, column.y);
#endif
}

// 32 products for two rows, which are signed or not, and two signed columns.
template <bool kSignedRows>
__device__ __forceinline__ void multiplyAddBytes(int32_t (&sums)[4], uint2 upper, uint2 lower,
                                                 uint2 column) {
#if __CUDA_ARCH__ >= 800
#define SAKER_MULTIPLY(type) \
  SAKER_MMA("m16n8k32.row.col.s32." type ".s8.s32", "+r", sums, upper, lower, column)
#else
#define SAKER_MULTIPLY(type)                                                                 \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." type                                           \
      ".s8.s32 {%0, %1}, {%4}, {%8}, {%0, %1};"                                              \
      "mma.sync.aligned.m8n8k16.row.col.s32." type                                           \
      ".s8.s32 {%2, %3}, {%5}, {%8}, {%2, %3};"                                              \
      "mma.sync.aligned.m8n8k16.row.col.s32." type                                           \
      ".s8.s32 {%0, %1}, {%6}, {%9}, {%0, %1};"                                              \
      "mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%2, %3}, {%7}, {%9}, {%2, %3};" \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                           \
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y))
#endif
  if constexpr (kSignedRows) {
    SAKER_MULTIPLY("s8");
  } else {
    SAKER_MULTIPLY("u8");
  }
#undef SAKER_MULTIPLY
}

__device__ __forceinline__ uint2 halfOf(const uint4& words, int half) {
  return half == 0 ? uint2{words.x, words.y} : uint2{words.z, words.w};
}

}  // namespace saker::kernels
