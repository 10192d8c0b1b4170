// Reading and writing floats that are stored as float32, float16 or bfloat16. The type is the
// same for a whole launch, so the branch costs little and one kernel serves every mix of operands.
#pragma once

#include <cuda_fp16.h>

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

__host__ __device__ constexpr bool hasSixteenBits(ElementType type) {
  return type == ElementType::Float16 || type == ElementType::BFloat16;
}

// Only from sm_80 on.
__device__ __forceinline__ uint32_t packBFloats(float low, float high) {
  uint32_t pair = 0;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#endif
  return pair;
}

// `type` has 16 bits.
__device__ __forceinline__ float widened(ElementType type, uint16_t bits) {
  return type == ElementType::Float16 ? __half2float(__ushort_as_half(bits))
                                      : __uint_as_float(uint32_t{bits} << 16);
}

__device__ __forceinline__ float loadFloat(const void* data, ElementType type, int64_t offset) {
  return hasSixteenBits(type) ? widened(type, static_cast<const uint16_t*>(data)[offset])
                              : static_cast<const float*>(data)[offset];
}

__device__ __forceinline__ void storeFloat(void* data, ElementType type, int64_t offset,
                                           float value) {
  if (type == ElementType::Float16) {
    static_cast<__half*>(data)[offset] = __float2half_rn(value);
  } else if (type == ElementType::BFloat16) {
    static_cast<uint16_t*>(data)[offset] = static_cast<uint16_t>(packBFloats(value, 0));
  } else {
    static_cast<float*>(data)[offset] = value;
  }
}

// Neighbouring elements that move in 16-byte accesses.
inline constexpr int kPackSize = 8;

__device__ __forceinline__ uint32_t packHalves(float low, float high) {
  const __half2 pair = __floats2half2_rn(low, high);
  return *reinterpret_cast<const uint32_t*>(&pair);
}

// In these three, `type` has 16 bits.
__device__ __forceinline__ float2 unpackPair(ElementType type, uint32_t word) {
  if (type == ElementType::Float16) return __half22float2(reinterpret_cast<const __half2&>(word));
  return {__uint_as_float(word << 16), __uint_as_float(word & 0xFFFF0000)};
}

__device__ __forceinline__ void unpackAs(ElementType type, const uint4& bits,
                                         float (&values)[kPackSize]) {
  const auto unpack = [&](ElementType as) {
    const uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
    for (int i = 0; i < kPackSize / 2; ++i) {
      const float2 pair = unpackPair(as, words[i]);
      values[2 * i] = pair.x;
      values[2 * i + 1] = pair.y;
    }
  };
  type == ElementType::Float16 ? unpack(ElementType::Float16) : unpack(ElementType::BFloat16);
}

__device__ __forceinline__ uint32_t packAs(ElementType type, float low, float high) {
  return type == ElementType::Float16 ? packHalves(low, high) : packBFloats(low, high);
}

__device__ __forceinline__ void unpackHalves(const uint4& bits, float (&values)[kPackSize]) {
  unpackAs(ElementType::Float16, bits, values);
}

// The address must be a multiple of 16.
__device__ __forceinline__ void loadPack(const void* data, ElementType type, int64_t offset,
                                         float (&values)[kPackSize]) {
  if (hasSixteenBits(type)) {
    const uint4 bits = *reinterpret_cast<const uint4*>(static_cast<const __half*>(data) + offset);
    unpackAs(type, bits, values);
    return;
  }
  const auto* quads = reinterpret_cast<const float4*>(static_cast<const float*>(data) + offset);
#pragma unroll
  for (int i = 0; i < kPackSize / 4; ++i) {
    const float4 quad = quads[i];
    values[4 * i] = quad.x;
    values[4 * i + 1] = quad.y;
    values[4 * i + 2] = quad.z;
    values[4 * i + 3] = quad.w;
  }
}

__device__ __forceinline__ void storePack(void* data, ElementType type, int64_t offset,
                                          const float (&v)[kPackSize]) {
  const auto storeAs = [&](ElementType as) {
    *reinterpret_cast<uint4*>(static_cast<__half*>(data) + offset) = {
        packAs(as, v[0], v[1]), packAs(as, v[2], v[3]), packAs(as, v[4], v[5]),
        packAs(as, v[6], v[7])};
  };
  if (type == ElementType::Float16) return storeAs(ElementType::Float16);
  if (type == ElementType::BFloat16) return storeAs(ElementType::BFloat16);
  auto* quads = reinterpret_cast<float4*>(static_cast<float*>(data) + offset);
  quads[0] = {v[0], v[1], v[2], v[3]};
  quads[1] = {v[4], v[5], v[6], v[7]};
}

// Whether loadPack and storePack can walk `axis` of a view that has its address.
inline bool movesInPacks(const TensorView& view, int axis) {
  const int64_t unit = hasSixteenBits(view.type) ? 8 : 4;
  bool fits = view.strides[axis] == 1 && view.sizes[axis] % kPackSize == 0 &&
              reinterpret_cast<uintptr_t>(view.data) % 16 == 0;
  for (int i = 0; i < view.rank; ++i) {
    fits = fits && (i == axis || view.sizes[i] == 1 || view.strides[i] % unit == 0);
  }
  return fits;
}

}  // namespace saker::kernels
