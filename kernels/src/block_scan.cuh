// Running sums over the threads of a block, whose size is a multiple of a warp's.
#pragma once

#include "teams.cuh"

namespace saker::kernels {

inline constexpr int kMaxBlockThreads = 1024;

// A power of two of threads: one for each item, if a block holds as many.
inline dim3 blockFor(int64_t items) {
  return {1U << ceilLog2(std::clamp<int64_t>(items, kWarpThreads, kMaxBlockThreads))};
}

__device__ __forceinline__ uint32_t laneInWarp() { return threadIdx.x % kWarpThreads; }
__device__ __forceinline__ uint32_t warpInBlock() { return threadIdx.x / kWarpThreads; }

template <class T>
struct Scanned {
  T before;  // of the threads before this one
  T total;
};

template <class T, class Combine>
__device__ __forceinline__ Scanned<T> scanWarp(T value, T identity, Combine combine) {
#pragma unroll
  for (uint32_t distance = 1; distance < kWarpThreads; distance *= 2) {
    const T earlier = __shfl_up_sync(kWholeWarp, value, distance);
    if (laneInWarp() >= distance) value = combine(earlier, value);
  }
  const T before = __shfl_up_sync(kWholeWarp, value, 1);
  return {laneInWarp() > 0 ? before : identity, __shfl_sync(kWholeWarp, value, kWarpThreads - 1)};
}

// Every thread of the block calls it.
template <class T, class Combine = Add>
__device__ __forceinline__ Scanned<T> scanBlock(T value, T identity = 0, Combine combine = {}) {
  __shared__ T ofWarps[kMaxBlockThreads / kWarpThreads];
  const Scanned<T> inWarp = scanWarp(value, identity, combine);
  if (laneInWarp() == 0) ofWarps[warpInBlock()] = inWarp.total;
  __syncthreads();
  const T ofWarp = laneInWarp() < blockDim.x / kWarpThreads ? ofWarps[laneInWarp()] : identity;
  __syncthreads();
  const Scanned<T> warps = scanWarp(ofWarp, identity, combine);
  return {combine(__shfl_sync(kWholeWarp, warps.before, warpInBlock()), inWarp.before),
          warps.total};
}

// The sums of countOf(block) over the grid's blocks before this one, and over all of them.
template <class CountOf>
__device__ __forceinline__ Scanned<uint32_t> scanGrid(CountOf countOf) {
  uint32_t before = 0;
  uint32_t total = 0;
  for (uint32_t block = threadIdx.x; block < gridDim.x; block += blockDim.x) {
    const uint32_t count = countOf(block);
    before += block < blockIdx.x ? count : 0;
    total += count;
  }
  return {scanBlock(before).total, scanBlock(total).total};
}

// Each block has `share` of the values, and zeroes those of them from `used` on.
template <class T>
__device__ __forceinline__ void zeroUnusedShare(T* values, uint32_t used, uint32_t share) {
  const uint32_t begin = blockIdx.x * share;
  for (uint32_t i = max(begin, used) + threadIdx.x; i < begin + share; i += blockDim.x) {
    values[i] = 0;
  }
}

}  // namespace saker::kernels
