// Filling shared memory in stages, some of which are on their way while another is read.
#pragma once

#include "shared_tiles.cuh"

namespace saker::kernels {

// As copyVector, for 4, 8 or 16 bytes. The first `present` are read, which is an even number.
__device__ __forceinline__ void copyPiece(uint32_t to, const void* from, int bytes, int present) {
#if __CUDA_ARCH__ >= 800
  if (bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(present)
                 : "memory");
  } else if (bytes == 8) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(to), "l"(from), "r"(present)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(present)
                 : "memory");
  }
#else
  if (present == 16) return copyVector(to, from);
#pragma unroll 1
  for (int i = 0; i < bytes / 2; ++i) {
    static_cast<uint16_t*>(__cvta_shared_to_generic(to))[i] =
        2 * i < present ? static_cast<const uint16_t*>(from)[i] : 0;
  }
#endif
}

// Makes a group of the copies that this thread has started since the last one.
__device__ __forceinline__ void commitCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// For all of this thread's groups but the latest `kPending`.
template <int kPending>
__device__ __forceinline__ void waitForCopyGroups() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// The first two of those that loadMatrices gives.
__device__ __forceinline__ uint2 loadTwoMatrices(uint32_t address) {
  uint2 words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(words.x), "=r"(words.y)
               : "r"(address)
               : "memory");
  return words;
}

}  // namespace saker::kernels
