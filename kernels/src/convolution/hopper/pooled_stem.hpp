// The contract between the planner and the kernel that convolves an image and max-pools the result.
#pragma once

#include "convolution/hopper/gemm.hpp"
#include "convolution/pair_tiles.hpp"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution::stem {

inline constexpr int kThreads = 2 * kWarpgroupThreads;
inline constexpr int kBlocksPerMultiprocessor = 2;
inline constexpr int kMostChannels = 4;
inline constexpr int kPoolTaps = 3;  // at most, along each axis
inline constexpr int kGroups = 2;    // of columns, in a block
inline constexpr int kColumns = kGroups * kColumnGroup;
inline constexpr int kPixelVectors = kColumns / kVectorChannels;
inline constexpr int kMiddlePitch =
    kPixelVectors + 1;  // so that neighbouring pixels meet other banks
inline constexpr int kPooledAtOnce = kThreads / kPixelVectors;  // pixels
inline constexpr int kLoadsInFlight = 9;                        // pixels, of each thread

// A line of a window is a run of words in the patch, or a few. An instruction takes one word of
// each of eight runs, so a thread finds all its operands at constant distances from two addresses.
inline constexpr int kRuns = 8;
inline constexpr int kRunLengths[] = {3, 6, 11};  // in words, for each of which there is a kernel
inline constexpr int kStepBytes = kRuns * kWordBytes;
inline constexpr int kStepVectors = kColumns * kStepBytes / kVectorBytes;  // of the weights

// Each worker goes down a part of one column of a rectangle, which leaves little arithmetic for
// each pixel. The rectangle is no wider than there are workers.
struct Strips {
  Divisor width;
  int height = 0;
  int rows = 0;  // of a strip

  Strips() = default;
  Strips(const Rectangle& area, int workers)
      : width(area.width),
        height(area.height),
        rows(divideUp(height, workers / static_cast<int>(width.value))) {}
};

struct Arguments {
  ConvolutionAxis axes[kAxes];
  int steps = 0;  // the words of a run
  PairTiling tiling;
  Rectangle patch;     // of the image, that a tile reads
  int patchPitch = 0;  // in words
  int pixelHalves =
      0;           // in the patch: the channels, and a zero if windows would not start on words
  Strips loading;  // of the patch
  Strips pooling;  // of the tile
  int runOffsets[kRuns] = {};
  int channels = 0;
  Strides strides;
  ElementType inputType = ElementType::Float32;
  const void* input = nullptr;
  const uint4* weights = nullptr;
  int stepVectors = 0;  // of all columns' weights
  Results results;

  // Shared memory holds the weights, the bias, the convolution's results and the patch.
  __host__ __device__ int middleVectors() const {
    return (tiling.span.pixels + kBlockRows - 1) / kBlockRows * kBlockRows * kMiddlePitch;
  }
  int sharedBytes() const {
    return (steps * kStepVectors + middleVectors()) * kVectorBytes +
           (kColumns + patch.height * patchPitch) * kWordBytes;
  }
};

cudaError_t launchKernel(const Gpu& gpu, const Arguments& arguments, dim3 grid,
                         cudaStream_t stream);

}  // namespace saker::kernels::convolution::stem
