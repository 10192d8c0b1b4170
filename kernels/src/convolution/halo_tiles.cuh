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

  // Copies the vectors from `firstVector` on of each pixel, and zeros for the padding. Images
  // beyond the batch are left as they are. Every thread of the block calls it.
  __device__ __forceinline__ void stage(const HaloTiling& tiling, const void* input,
                                        int firstVector, uint32_t to) const {
    const int top = origin.at[kHeight] * tiling.height.stride - tiling.height.pad;
    const int left = origin.at[kWidth] * tiling.width.stride - tiling.width.pad;
    // A thread keeps to one column, so that a copy takes few instructions. Where there are more
    // threads than columns, they take the rows in turn.
    uint32_t phase = threadIdx.x;
    const uint32_t firstItem = tiling.rowVectors.split(phase);
    const uint32_t phases = max(tiling.rowVectors.divide(blockDim.x), 1U);
    const uint32_t rowBytes = tiling.inputColumns.value * tiling.pitch;
    const int images = min(tiling.images, tiling.batch - origin.image);
#pragma unroll 1
    for (uint32_t item = firstItem; item < tiling.rowVectors.value && phase < phases;
         item += blockDim.x) {
      uint32_t column = item;
      const int vector = tiling.slabVectors.split(column);
      const uint32_t x = left + column;
      const uint32_t height = x < tiling.width.input && firstVector + vector < tiling.pixelVectors
                                  ? tiling.height.input
                                  : 0;
#pragma unroll 1
      for (int image = 0; image < images; ++image) {
        uint32_t place = to + (image * tiling.inputRows.value + phase) * rowBytes +
                         column * tiling.pitch + vector * kVectorBytes;
        int y = top + phase;
        int offset = (origin.image + image) * tiling.strides.image +
                     y * tiling.strides.axes[kHeight] + x * tiling.strides.axes[kWidth] +
                     firstVector + vector;
#pragma unroll 2
        for (; y < top + static_cast<int>(tiling.inputRows.value); y += phases) {
          copyVector(place, static_cast<const uint4*>(input) + offset,
                     static_cast<uint32_t>(y) < height);
          place += phases * rowBytes;
          offset += phases * tiling.strides.axes[kHeight];
        }
      }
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
