// What all warps of a GEMM block agree on: its share of the work, and its shared memory.
#pragma once

#include "convolution/hopper/async.cuh"
#include "convolution/hopper/gemm.hpp"

namespace saker::kernels::convolution {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpgroupWarps = kWarpgroupThreads / kWarpSize;

struct Block {
  static constexpr int kPixelsEmpty = kMostPixelStages;
  static constexpr int kWeightsFull = 2 * kMostPixelStages;
  static constexpr int kWeightsEmpty = kWeightsFull + kMostWeightStages;
  static constexpr int kPartialsFull = kWeightsEmpty + kMostWeightStages;
  static constexpr int kBarriers = kPartialsFull + 2 * kWarpgroupWarps;
  static_assert(kBarriers * 8 <= kBarrierBytes && kBarriers <= kWarpgroupThreads);

  char* memory;
  uint32_t address;
  int rank;  // in the cluster
  int firstTile;
  int tileStride;
  int firstLoad;
  int loads;

  __device__ __forceinline__ Block(const GemmArguments& arguments, char* shared)
      : memory(shared), address(static_cast<uint32_t>(__cvta_generic_to_shared(shared))) {
    const Divisor& splits = arguments.splits;
    uint32_t cluster = blockIdx.x;
    rank = splits.split(cluster);
    firstTile = cluster;
    tileStride = splits.divide(gridDim.x);
    firstLoad = splits.divide(rank * arguments.loads);
    loads = splits.divide((rank + 1) * arguments.loads) - firstLoad;
  }

  __device__ __forceinline__ Barrier barrier(int index) const { return Barrier{address}[index]; }
  __device__ __forceinline__ Barrier pixelsFull(int stage) const { return barrier(stage); }
  __device__ __forceinline__ Barrier pixelsEmpty(int stage) const {
    return barrier(kPixelsEmpty + stage);
  }
  __device__ __forceinline__ Barrier weightsFull(int stage) const {
    return barrier(kWeightsFull + stage);
  }
  __device__ __forceinline__ Barrier weightsEmpty(int stage) const {
    return barrier(kWeightsEmpty + stage);
  }
  __device__ __forceinline__ Barrier partialsFull(int warp) const {
    return barrier(kPartialsFull + warp);
  }
  __device__ __forceinline__ uint32_t pixels() const { return address + kBarrierBytes; }

  // Every thread calls this.
  __device__ __forceinline__ void initialiseBarriers(const GemmArguments& arguments) const {
    const int index = threadIdx.x;
    const int readers = (arguments.teamwork == Teamwork::Together ? 2 : 1) * kWarpgroupWarps;
    int arrivals = 1;
    if (index < kPixelsEmpty) {
      if (arguments.loader == PixelLoader::Gather) arrivals = kWarpgroupThreads;
    } else if (index < kWeightsFull || (index >= kWeightsEmpty && index < kPartialsFull)) {
      arrivals = readers;
    }
    if (index < kBarriers) barrier(index).initialise(arrivals);
    publishBarriers();
  }
};

}  // namespace saker::kernels::convolution
