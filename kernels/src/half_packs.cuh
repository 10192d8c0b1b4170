// Packs that are known to be float16, for kernels that want many loads in flight.
#pragma once

#include "elements.cuh"

namespace saker::kernels {

// As Floats<kPackSize>, in half the registers.
struct HalfPack {
  using Value = float;
  static constexpr int kWidth = kPackSize;
  uint4 bits;

  __device__ __forceinline__ void fetch(Place from, int32_t offset) {
    bits = *reinterpret_cast<const uint4*>(static_cast<const __half*>(from.data) + offset);
  }
  __device__ __forceinline__ void unpack(ElementType /*type*/, float (&values)[kWidth]) const {
    unpackHalves(bits, values);
  }
  __device__ __forceinline__ static void store(Place to, int32_t offset,
                                               const float (&values)[kWidth]) {
    Floats<kWidth>::store(to, offset, values);
  }
};

}  // namespace saker::kernels
