// An implicit GEMM in large tiles, by mma.sync and cp.async, for sm_80 and later. A kernel is the
// main loop of main_loop.cuh, a format from formats.cuh and an epilogue from epilogue.cuh.
// float32.cuh has more of both.
#pragma once

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution::ampere {

inline constexpr int kLanes = 32;
inline constexpr int kBlockRows = 16;  // of one instruction
inline constexpr int kBlockColumns = 8;
inline constexpr int kSliceBytes = 32;  // what it takes of each row and column
inline constexpr int kLineBytes = 128;
inline constexpr int kMostTapBits = 31;  // see Window::firstBits

// A stage holds `stepBytes` of each row of pixels, and the weights of `taps` taps for them. With
// three taps, a row of the product also reads the two rows after its own, so the last two are idle.
struct Tiling {
  int rows;
  int columns;
  int warpRows;
  int warpColumns;
  int stepBytes;
  int taps;
  int stages;
  int weightBytes;  // of a column in a step

  __host__ __device__ constexpr int warps() const {
    return rows / warpRows * (columns / warpColumns);
  }
  __host__ __device__ constexpr int usefulRows() const { return rows - (taps - 1); }
  // The pixels, a line of zeros for taps in the padding, and the weights.
  __host__ __device__ constexpr int weightsOffset() const {
    return rows * stepBytes + (taps > 1 ? kLineBytes : 0);
  }
  __host__ __device__ constexpr int stageBytes() const {
    return weightsOffset() + taps * columns * weightBytes;
  }
  // As many as have the registers. Operands in parts take as many again as the sums.
  __host__ __device__ constexpr int blocksPerMultiprocessor() const {
    const int sums = warpRows * warpColumns / kLanes * (weightBytes > stepBytes ? 2 : 1);
    return (sums > 64 ? 8 : sums > 32 ? 12 : 16) / warps();
  }
};

// Which vectors of the input make up a row of the product.
struct Window {
  ConvolutionAxis axes[kAxes];
  Divisor dilations[kAxes];
  Strides strides;  // in vectors
  Strides tapStrides;
  Divisor vectorsPerTap;
  PixelWalk taps;
  // A word has a bit for each tap of each axis, and the highest for what lies beyond the last tap.
  int firstBits[kAxes];
};

struct GemmArguments {
  Window window;
  PixelWalk walk;
  int rows;
  int columns;  // of the packed weights
  int loads;    // the stages that a tile goes through
  int ringBytes;
  Divisor columnTiles;
  ElementType inputType;
  bool backwards;
  bool finishesQuickly;
  bool coefficientsInPacks;
  // From each row to the next, where a tensor has one pixel for each and they are evenly spaced.
  // Otherwise negative. The input's is in vectors.
  int inputPitch;
  int outputPitch;
  int residualPitch;
  const uint4* input;
  const uint4* weights;
  ConvolutionOperands::Upcoming upcoming;
  Results results;
};

struct GemmKernel {
  Tiling tiling;
  int threadChannels;
  cudaError_t (*launch)(const Gpu& gpu, GemmArguments arguments, cudaStream_t stream);
};

std::vector<GemmKernel> halfKernels();
std::vector<GemmKernel> byteKernels();
std::vector<GemmKernel> float8Kernels();  // from sm_89 on
std::vector<GemmKernel> tf32Kernels();
std::vector<GemmKernel> splitKernels();

}  // namespace saker::kernels::convolution::ampere
