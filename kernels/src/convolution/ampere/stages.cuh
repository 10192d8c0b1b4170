// Stages of swizzled rows in shared memory: filling them with cp.async, and where ldmatrix finds
// the operands of mma.sync in them.
#pragma once

#include "convolution/ampere/gemm.hpp"
#include "convolution/weights.hpp"
#include "shared_tiles.cuh"

namespace saker::kernels::convolution::ampere {

template <int kRowBytes>
__device__ __forceinline__ uint32_t placeOf(uint32_t row, uint32_t vector) {
  return row * kRowBytes + (vector ^ swizzleOf(row, kRowBytes)) * kVectorBytes;
}

// What this lane gives loadMatrices for the first slice of 16 rows from `first` on. The place of
// another slice is this one exclusive-ored with that slice's offset in a row.
template <int kRowBytes>
__device__ __forceinline__ uint32_t placeOfRows(uint32_t first) {
  return placeOf<kRowBytes>(first + threadIdx.x % 16, threadIdx.x / 16 % 2);
}

// The same for two blocks of 8 columns, which come as the halves of the result.
template <int kRowBytes>
__device__ __forceinline__ uint32_t placeOfColumns(uint32_t first) {
  return placeOf<kRowBytes>(first + threadIdx.x % 8 + threadIdx.x / 16 % 2 * 8,
                            threadIdx.x / 8 % 2);
}

// A copyVector that may be left out with no branch, so that it can stand among products. The rest
// of its line, which a later step wants, comes into the L2 cache with it.
__device__ __forceinline__ void copyVectorIf(bool wanted, uint32_t to, const void* from,
                                             bool present = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "{ .reg .pred wanted, absent; setp.ne.b32 wanted, %2, 0; setp.eq.b32 absent, %3, 0;\n"
      "@wanted cp.async.cg.shared.global.L2::128B [%0], [%1], 16, absent; }" ::"r"(to),
      "l"(from), "r"(int{wanted}), "r"(int{present})
      : "memory");
#endif
}

// Makes a group of this thread's copies since the last group.
__device__ __forceinline__ void commitCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Until all but the block's latest groups have arrived.
template <int kStillRunning>
__device__ __forceinline__ void waitForGroups() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillRunning) : "memory");
#endif
  __syncthreads();
}

}  // namespace saker::kernels::convolution::ampere
