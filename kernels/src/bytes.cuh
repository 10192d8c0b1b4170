// Working on 8-bit integers a word at a time, without the slow conversion instructions.
#pragma once

#include "byte_types.hpp"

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
