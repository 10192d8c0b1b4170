// Tiles in shared memory, which is addressed by 32-bit numbers: filling them, and reading the
// operands of a warp's products from them.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace saker::kernels {

__device__ __forceinline__ uint32_t sharedAddressOf(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts to copy 16 bytes, or to write zeros and read nothing. Before sm_80 it waits for them.
__device__ __forceinline__ void copyVector(uint32_t to, const void* from, bool present = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(present ? 16 : 0)
               : "memory");
#else
  uint4 bits{};
  if (present) bits = *static_cast<const uint4*>(from);
  *static_cast<uint4*>(__cvta_shared_to_generic(to)) = bits;
#endif
}

// Of this thread. Others see them after a barrier.
__device__ __forceinline__ void waitForCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

__device__ __forceinline__ uint4 loadShared(uint32_t address) {
  uint4 words;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "r"(address)
               : "memory");
  return words;
}

__device__ __forceinline__ void storeSharedIf(bool condition, uint32_t address, uint4 words) {
  asm volatile(
      "{ .reg .pred chosen; setp.ne.b32 chosen, %0, 0;\n"
      "@chosen st.shared.v4.u32 [%1], {%2, %3, %4, %5}; }" ::"r"(int{condition}),
      "r"(address), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
      : "memory");
}

// Four matrices of 8 rows of 16 bytes. Lane i gives the address of row i, and lane 4g + t gets
// word t of row g of each.
__device__ __forceinline__ uint4 loadMatrices(uint32_t address) {
  uint4 words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "r"(address)
               : "memory");
  return words;
}

// The same, each transposed as a matrix of float16.
__device__ __forceinline__ uint4 loadTransposedMatrices(uint32_t address) {
  uint4 words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "r"(address)
               : "memory");
  return words;
}

// Among four neighbouring lanes, value j of lane t becomes value t of lane j. That turns a lane's
// share of four blocks of sums into whole rows of one.
template <class Word>
__device__ __forceinline__ void transposeInQuad(Word (&values)[4]) {
#pragma unroll
  for (int distance = 1; distance <= 2; distance *= 2) {
    const bool isUpper = (threadIdx.x & distance) != 0;
#pragma unroll
    for (int low = 0; low < 4; ++low) {
      if ((low & distance) != 0) continue;
      Word& first = values[low];
      Word& second = values[low + distance];
      const Word received = __shfl_xor_sync(~0U, isUpper ? first : second, distance);
      first = isUpper ? received : first;
      second = isUpper ? second : received;
    }
  }
}

}  // namespace saker::kernels
