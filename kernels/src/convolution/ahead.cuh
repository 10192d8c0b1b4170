// Doing work ahead of the wait for earlier kernels, where it costs nothing. Left alone, the
// compiler puts the wait first, and loads of weights and index arithmetic after it. It would move
// loads through __ldg in any case, so weights are read with plain ones.
#pragma once

#include "launch.cuh"

namespace saker::kernels::convolution {

// These emit no instruction, so they do not wait for a load.
__device__ __forceinline__ void computeNow(int& value) { asm volatile("" : "+r"(value)); }
__device__ __forceinline__ void computeNow(uint32_t& value) { asm volatile("" : "+r"(value)); }
__device__ __forceinline__ void computeNow(float& value) { asm volatile("" : "+f"(value)); }

template <class Element>
__device__ __forceinline__ void computeNow(const Element*& address) {
  asm volatile("" : "+l"(address));
}

template <class Vector>
__device__ __forceinline__ auto computeNow(Vector& vector) -> decltype(void(vector.w)) {
  computeNow(vector.x);
  computeNow(vector.y);
  computeNow(vector.z);
  computeNow(vector.w);
}

template <class Element, int kCount>
__device__ __forceinline__ void computeNow(Element (&values)[kCount]) {
#pragma unroll
  for (Element& value : values) computeNow(value);
}

// For grids of one layer. The assembler moves no instruction across the branch.
template <class... Values>
__device__ __forceinline__ void waitAfterComputing(Values&... values) {
  (computeNow(values), ...);
  if (gridDim.z == 1) waitForEarlierKernels();
}

}  // namespace saker::kernels::convolution
