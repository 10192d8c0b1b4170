// The contract between the planner and the kernel that convolves an image and max-pools the result.
#pragma once

#include "convolution/hopper/gemm.hpp"

namespace saker::kernels::convolution::stem {

inline constexpr int kMostChannels = 4;
inline constexpr int kMostStride = 2;
inline constexpr int kPoolTaps = 3;  // at most, along each axis
// A step sums four neighbouring taps of a line.
inline constexpr int kStepTaps = 4;

// There is a kernel for each window with each width of a strip, in the convolution's pixels.
inline constexpr int kWindows[] = {3, 5, 7};
inline constexpr int kStripWidths[] = {40, 72, 112};

__host__ __device__ constexpr int stepsAcross(int taps) {
  return (taps + kStepTaps - 1) / kStepTaps;
}

// On a multiprocessor, by the registers for weights, sums and maxima.
__host__ __device__ constexpr int residentBlocks(int taps, int stripWidth) {
  const int registers = 4 * taps * stepsAcross(taps) + stripWidth * 3 / 4 + 64;
  return registers <= 128 ? 4 : registers <= 168 ? 3 : 2;
}

struct Arguments {
  ConvolutionAxis height;
  ConvolutionAxis width;
  ConvolutionAxis poolHeight;
  ConvolutionAxis poolWidth;
  // The blocks share out the pooled lines of all strips of all images.
  Divisor stripLines;
  Divisor strips;
  int stripPixels = 0;  // after pooling
  int linesPerBlock = 0;
  int longerBlocks = 0;  // which come first, and have a line more
  int channels = 0;
  Strides strides;
  ElementType inputType = ElementType::Float32;
  const void* input = nullptr;
  const uint4* weights = nullptr;
  Results results;
};

// `type` is that of the products' operands.
cudaError_t launchKernel(const Gpu& gpu, const Arguments& arguments, ElementType type,
                         int stripWidth, dim3 grid, cudaStream_t stream);

}  // namespace saker::kernels::convolution::stem
