// Which pixels and channels of a GEMM tile a thread holds, and where they lie.
#pragma once

#include "convolution/hopper/block.cuh"

namespace saker::kernels::convolution {

// The rest of the 128-byte line, which the next load wants, comes into the L2 cache with it.
__device__ __forceinline__ uint4 loadWithLine(const uint4* from) {
  uint4 bits;
  asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "l"(from));
  return bits;
}

// A warpgroup's tile.
struct TilePlace {
  int row;
  int column;
  int done;  // the tiles that it has had before, or -1 in a dry run
};

template <int kBlocks>
struct FragmentRows {
  static constexpr int kRows = 2 * kBlocks;

  int firstRow;
  int firstChannel;
  int spreadPixel;
  int outputOffsets[kRows];
  int residualOffsets[kRows];
  uint32_t presentRows;  // a bit for each row that is a pixel of the output

  __device__ __forceinline__ int rowOf(int row) const {
    return firstRow + row / 2 * kBlockRows + row % 2 * 8;
  }

  __device__ __forceinline__ bool hasRow(int row) const { return (presentRows >> row & 1) != 0; }

  __device__ __forceinline__ bool locate(const GemmArguments& arguments, int row,
                                         Pixel& pixel) const {
    pixel = arguments.walk.locate(rowOf(row));
    const bool present = pixel.image < arguments.batch &&
                         pixel.at[kHeight] < arguments.axes[kHeight].output &&
                         pixel.at[kWidth] < arguments.axes[kWidth].output;
    if (arguments.spreads) {
      const Pixel within = arguments.spread.locate(spreadPixel);
#pragma unroll
      for (int axis = 0; axis < kAxes; ++axis) {
        pixel.at[axis] = pixel.at[axis] * arguments.spread.sizes[axis].value + within.at[axis];
      }
    }
    return present;
  }

  // `row` and `column` are the first of the warpgroup's tile.
  __device__ __forceinline__ void placeRows(const GemmArguments& arguments, int row, int column,
                                            int threadChannels) {
    const int lane = threadIdx.x % kWarpSize;
    firstRow = row + threadIdx.x / kWarpSize % kWarpgroupWarps * kWarpRows + lane / 4;
    spreadPixel = arguments.pixelChannels.divide(column);
    firstChannel = column - spreadPixel * arguments.pixelChannels.value + lane % 4 * threadChannels;
    presentRows = 0;
    if (arguments.evenRows > 0) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const uint32_t pixel = rowOf(i);
        presentRows |= (pixel < arguments.evenRows ? 1 : 0) << i;
        outputOffsets[i] = pixel * arguments.outputPitch + firstChannel;
        residualOffsets[i] = pixel * arguments.residualPitch + firstChannel;
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      Pixel pixel;
      presentRows |= (locate(arguments, i, pixel) ? 1 : 0) << i;
      outputOffsets[i] = arguments.results.output.strides.offsetOf(pixel) + firstChannel;
      residualOffsets[i] = arguments.results.residual.strides.offsetOf(pixel) + firstChannel;
    }
  }
};

}  // namespace saker::kernels::convolution
