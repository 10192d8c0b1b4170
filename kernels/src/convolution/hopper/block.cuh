// What all warps of a GEMM block agree on: its share of the work, and its shared memory.
#pragma once

#include "convolution/hopper/async.cuh"
#include "convolution/hopper/gemm.hpp"

namespace saker::kernels::convolution {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpgroupWarps = kWarpgroupThreads / kWarpSize;

__device__ __forceinline__ int firstRowOf(const GemmArguments& arguments, int tile) {
  return arguments.firstRow + arguments.columnTiles.divide(tile) * arguments.rowStep;
}

__device__ __forceinline__ int firstColumnOf(const GemmArguments& arguments, uint32_t tile,
                                             int tileColumns) {
  return arguments.columnTiles.split(tile) * tileColumns;
}

struct Block {
  static constexpr int kPixelsEmpty = kMostPixelStages;
  static constexpr int kWeightsFull = 2 * kMostPixelStages;
  static constexpr int kWeightsEmpty = kWeightsFull + kMostWeightStages;
  static constexpr int kWarpFull = kWeightsEmpty + kMostWeightStages;
  static constexpr int kBarriers = kWarpFull + kMostWarpgroups * kWarpgroupWarps;
  static_assert(kBarriers * 8 <= kBarrierBytes && kMostPixelStages % 4 == 0 &&
                kMostWeightStages % 4 == 0);

  char* memory;
  uint32_t address;
  int rank;  // in the cluster
  int firstTile;
  int tileStride;
  int endTile;
  int firstLoad;  // among those of all lines
  int loads;
  TapLines lines;

  __device__ __forceinline__ Block(const GemmArguments& arguments, char* shared, bool takesRuns)
      : memory(shared), address(static_cast<uint32_t>(__cvta_generic_to_shared(shared))) {
    const Divisor& splits = arguments.splits;
    uint32_t cluster = blockIdx.x;
    rank = splits.split(cluster);
    firstTile = cluster;
    tileStride = splits.divide(gridDim.x);
    endTile = arguments.tiles;
    if (takesRuns) {
      const int each = arguments.tiles / gridDim.x;
      const int longer = arguments.tiles % gridDim.x;
      firstTile = cluster * each + min(firstTile, longer);
      endTile = firstTile + each + (cluster < longer ? 1 : 0);
      tileStride = 1;
    }
    lines = {0, static_cast<int>(arguments.loadsDown.value)};
    takeShareOf(arguments.loads, splits);
    if (__builtin_expect(arguments.skipsPadding, false)) {
      lines = linesInside(arguments, firstRowOf(arguments, firstTile));
      const Divisor& across = arguments.loadsAcross;
      const int runLoads = lines.count * across.value;
      takeShareOf(arguments.channelRuns.value * runLoads, splits);
      const int skipped = firstLoad / runLoads * (arguments.loadsDown.value - lines.count);
      firstLoad += (skipped + lines.first) * across.value;
    }
  }

  __device__ __forceinline__ void takeShareOf(int tileLoads, const Divisor& splits) {
    firstLoad = splits.divide(rank * tileLoads);
    loads = splits.divide((rank + 1) * tileLoads) - firstLoad;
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
  // For what one warp collects: partial sums, or its residual.
  __device__ __forceinline__ Barrier warpFull(int warp) const { return barrier(kWarpFull + warp); }
  __device__ __forceinline__ uint32_t pixels() const { return address + kBarrierBytes; }

  // Every thread calls this. A warp can initialise only one barrier at a time, so each takes a
  // kind.
  __device__ __forceinline__ void initialiseBarriers(const GemmArguments& arguments,
                                                     int warp) const {
    const int readers =
        arguments.teamwork == Teamwork::Together ? arguments.multiplyingWarps : kWarpgroupWarps;
    const int writers = arguments.loader == PixelLoader::Gather ? kWarpgroupThreads : 1;
    const int pixelStages = arguments.pixelStages.value;
    const int weightStages = arguments.weightStages.value;
    const auto initialise = [&](Barrier first, int count, int arrivals) {
      if (!electOne()) return;
#pragma unroll 1
      for (int i = 0; i < count; i += 4) {
#pragma unroll
        for (int j = 0; j < 4; ++j) first[i + j].initialise(arrivals);
      }
      publishBarriers();
    };
    if (warp == 0) initialise(pixelsFull(0), pixelStages, writers);
    if (warp == 1) initialise(pixelsEmpty(0), pixelStages, readers);
    if (warp == 2) initialise(weightsFull(0), weightStages, 1);
    if (warp == 3 && !arguments.weightsStay) initialise(weightsEmpty(0), weightStages, readers);
    if (warp == 4) initialise(warpFull(0), arguments.multiplyingWarps, 1);
  }
};

}  // namespace saker::kernels::convolution
