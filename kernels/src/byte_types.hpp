// What host and device code both know of 8-bit elements.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

__host__ __device__ constexpr bool holdsBytes(ElementType type) {
  return type == ElementType::Int8 || type == ElementType::UInt8 || type == ElementType::Float8;
}

inline constexpr int kVectorBytes = 16;
inline constexpr int kWordBytes = 4;

// For float32, the 16-bit floats and the 8-bit types.
__host__ __device__ constexpr int elementBytesOf(ElementType type) {
  if (holdsBytes(type)) return 1;
  return type == ElementType::Float32 ? 4 : 2;
}

inline constexpr float kByteLift = 32768;

// By how much liftedByte exceeds an element whose sign bit was flipped as signBitsOf says.
__host__ __device__ constexpr float liftOf(ElementType type) {
  return kByteLift + (type == ElementType::Int8 ? 128.0F : 0.0F);
}

}  // namespace saker::kernels
