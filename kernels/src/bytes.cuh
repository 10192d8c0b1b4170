// Working on 8-bit elements a word at a time, without the slow conversion instructions.
#pragma once

#include "byte_types.hpp"
#include "kernels/quantize.hpp"

namespace saker::kernels {

// Whether the elements at position 0 of a set of axes, a bit for each, start on multiples of
// `bytes`.
inline bool isAligned(const TensorView& view, uint32_t axes, int bytes) {
  const int64_t elementBytes = elementBytesOf(view.type);
  bool aligned = reinterpret_cast<uintptr_t>(view.data) % bytes == 0;
  for (int axis = 0; axis < view.rank; ++axis) {
    aligned = aligned && ((axes >> axis & 1) != 0 || view.sizes[axis] == 1 ||
                          view.strides[axis] * elementBytes % bytes == 0);
  }
  return aligned;
}

// Whether a view holds 8-bit elements that move `count` at a time along `axis`.
inline bool movesBytesBy(const TensorView& view, int axis, int count) {
  return holdsBytes(view.type) && axis >= 0 && view.strides[axis] == 1 &&
         view.sizes[axis] % count == 0 && isAligned(view, 1U << axis, count);
}

// Four bytes along `axis` as one float32, for kernels that only move them.
inline TensorView inWords(TensorView view, int axis) {
  view.type = ElementType::Float32;
  view.sizes[axis] /= kWordBytes;
  for (int i = 0; i < view.rank; ++i)
    view.strides[i] = i == axis ? 1 : view.strides[i] / kWordBytes;
  return view;
}

// Rounds to nearest, ties to even, and saturates. From sm_86 on the assembler makes two
// instructions of this.
template <bool kSigned>
__device__ __forceinline__ uint32_t roundToBytes(float a, float b, float c, float d) {
  uint32_t word;
#define SAKER_ROUND(type)                               \
  asm("{ .reg .s32 a, b, c, d; .reg .b32 high;\n"       \
      "cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2;\n" \
      "cvt.rni.s32.f32 c, %3; cvt.rni.s32.f32 d, %4;\n" \
      "cvt.pack.sat." type                              \
      ".s32.b32 high, d, c, 0;\n"                       \
      "cvt.pack.sat." type ".s32.b32 %0, b, a, high; }" \
      : "=r"(word)                                      \
      : "f"(a), "f"(b), "f"(c), "f"(d))
  if constexpr (kSigned) {
    SAKER_ROUND("s8");
  } else {
    SAKER_ROUND("u8");
  }
#undef SAKER_ROUND
  return word;
}

__device__ __forceinline__ uint32_t roundToBytes(ElementType type, float a, float b, float c,
                                                 float d) {
  return type == ElementType::Int8 ? roundToBytes<true>(a, b, c, d)
                                   : roundToBytes<false>(a, b, c, d);
}

// Rounds to nearest, ties to even, and saturates. A NaN stays one.
__device__ __forceinline__ uint32_t roundToFloat8(float a, float b, float c, float d) {
#if __CUDA_ARCH__ >= 890
  uint32_t word;
  asm("{ .reg .b16 low, high;\n"
      "cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\n"
      "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;\n"
      "mov.b32 %0, {low, high}; }"
      : "=r"(word)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return word;
#else
  // Floats near the anchor are spaced as the results are, so the addition does the rounding.
  const auto bitsOf = [](float x) {
    constexpr uint32_t kSmallestNormal = 121U << 23;
    const float size = fminf(fabsf(x), 448);
    const uint32_t exponent = max(__float_as_uint(size) & 0x7F800000, kSmallestNormal);
    const uint32_t anchor = exponent + (20U << 23);
    const uint32_t steps = __float_as_uint(__fadd_rn(size, __uint_as_float(anchor))) - anchor;
    const uint32_t magnitude = x != x ? 0x7F : steps + ((exponent - kSmallestNormal) >> 20);
    return magnitude | (__float_as_uint(x) >> 24 & 0x80);
  };
  return bitsOf(a) | bitsOf(b) << 8 | bitsOf(c) << 16 | bitsOf(d) << 24;
#endif
}

__device__ __forceinline__ uint32_t roundToEightBits(ElementType type, float a, float b, float c,
                                                     float d) {
  return type == ElementType::Float8 ? roundToFloat8(a, b, c, d) : roundToBytes(type, a, b, c, d);
}

// Quantizing, for a kernel that does it to its results.
struct ByteStore {
  float inverseScale = 1;
  float zeroPoint = 0;
  uint32_t* notFinite = nullptr;

  static ByteStore of(const Quantizing& quantizing) {
    return {1 / quantizing.scale, static_cast<float>(quantizing.zeroPoint), quantizing.notFinite};
  }

  // Of values times `factor`.
  __device__ __forceinline__ uint32_t word(ElementType type, float a, float b, float c, float d,
                                           float factor = 1) const {
    const float step = factor * inverseScale;
    return roundToEightBits(type, a * step + zeroPoint, b * step + zeroPoint, c * step + zeroPoint,
                            d * step + zeroPoint);
  }

  __device__ __forceinline__ void reportUnlessFinite(float value) const {
    if (__builtin_expect(!isfinite(value), false) && notFinite != nullptr) *notFinite = 1;
  }
};

// Exclusive-ored into four elements, it makes them unsigned and keeps their order.
__device__ __forceinline__ uint32_t signBitsOf(ElementType type) {
  return type == ElementType::Int8 ? 0x80808080 : 0;
}

// kByteLift plus one unsigned byte of a word, by putting the byte into a float's bits.
__device__ __forceinline__ float liftedByte(uint32_t word, int index) {
  return __uint_as_float(__byte_perm(word, 0x47000000, 0x7404 | index << 4));
}

__device__ __forceinline__ float byteAsFloat(ElementType type, uint32_t word, int index) {
  return liftedByte(word ^ signBitsOf(type), index) - liftOf(type);
}

}  // namespace saker::kernels
