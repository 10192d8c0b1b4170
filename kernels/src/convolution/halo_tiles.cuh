// A block's tile of a HaloTiling.
#pragma once

#include "convolution/halo_tiles.hpp"
#include "shared_tiles.cuh"

namespace saker::kernels::convolution {

struct HaloTile {
  int slab;
  Pixel origin{};  // in the output

  __device__ __forceinline__ explicit HaloTile(const HaloTiling& tiling) {
    uint32_t index = blockIdx.x;
    slab = tiling.slabs.split(index);
    origin.at[kWidth] = tiling.tilesAcross.split(index) * tiling.columns.value;
    origin.at[kHeight] = tiling.tilesDown.split(index) * tiling.rows.value;
    origin.image = index * tiling.images;
  }

  // Copies the vectors from `firstVector` on of each pixel, and zeros for the padding. Every thread
  // of the block calls it.
  __device__ __forceinline__ void stage(const HaloTiling& tiling, const void* input,
                                        int firstVector, uint32_t to) const {
    const int top = origin.at[kHeight] * tiling.height.stride - tiling.height.pad;
    const int left = origin.at[kWidth] * tiling.width.stride - tiling.width.pad;
    const uint32_t count = tiling.inputPixels() * tiling.slabVectors.value;
#pragma unroll 2
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
      uint32_t index = i;
      const int vector = tiling.slabVectors.split(index);
      const uint32_t place = to + index * tiling.pitch + vector * kVectorBytes;
      const uint32_t x = left + tiling.inputColumns.split(index);
      const uint32_t y = top + tiling.inputRows.split(index);
      const uint32_t image = origin.image + index;
      const bool present = x < tiling.width.input && y < tiling.height.input &&
                           image < tiling.batch && firstVector + vector < tiling.pixelVectors;
      const uint32_t offset = image * tiling.strides.image + y * tiling.strides.axes[kHeight] +
                              x * tiling.strides.axes[kWidth] + firstVector + vector;
      copyVector(place, static_cast<const uint4*>(input) + (present ? offset : 0), present);
    }
    waitForCopies();
    __syncthreads();
  }

  // Of the first tap of a pixel of the tile, in bytes.
  __device__ __forceinline__ static int stagedOffsetOf(const HaloTiling& tiling,
                                                       const Pixel& within) {
    const int row =
        within.image * tiling.inputRows.value + within.at[kHeight] * tiling.height.stride;
    return (row * tiling.inputColumns.value + within.at[kWidth] * tiling.width.stride) *
           tiling.pitch;
  }

  __device__ __forceinline__ Pixel inOutput(const Pixel& within) const {
    return {origin.image + within.image,
            {0, origin.at[kHeight] + within.at[kHeight], origin.at[kWidth] + within.at[kWidth]}};
  }
};

}  // namespace saker::kernels::convolution
