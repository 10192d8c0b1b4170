// How the kernels of layer pairs cut the second layer's output into tiles, one for a block at a
// time.
#pragma once

#include <algorithm>
#include <functional>

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

// A rectangle whose pixels are numbered width first.
struct Rectangle {
  int height = 0;
  Divisor width;
  int pixels = 0;

  Rectangle() = default;
  Rectangle(int rows, int columns) : height(rows), width(columns), pixels(rows * columns) {}

  // Of `index`, if the first pixel is `corner`.
  __host__ __device__ __forceinline__ Pixel locate(const Pixel& corner, uint32_t index) const {
    Pixel pixel = corner;
    pixel.at[kWidth] += static_cast<int>(width.split(index));
    pixel.at[kHeight] += static_cast<int>(index);
    return pixel;
  }
};

// How many inputs this many neighbouring outputs read.
inline int reachOf(const ConvolutionAxis& axis, int outputs) {
  return (outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
}

// Where the window of an output pixel starts.
__host__ __device__ __forceinline__ Pixel cornerOf(const ConvolutionAxis (&axes)[kAxes],
                                                   Pixel pixel) {
  for (int axis = kHeight; axis < kAxes; ++axis) {
    pixel.at[axis] = pixel.at[axis] * axes[axis].stride - axes[axis].pad;
  }
  return pixel;
}

// Whether a pixel of a plane lies within the axes' input, or their output.
template <int ConvolutionAxis::*kSize>
__host__ __device__ __forceinline__ bool liesIn(const ConvolutionAxis (&axes)[kAxes],
                                                const Pixel& pixel) {
  return static_cast<uint32_t>(pixel.at[kHeight]) < static_cast<uint32_t>(axes[kHeight].*kSize) &&
         static_cast<uint32_t>(pixel.at[kWidth]) < static_cast<uint32_t>(axes[kWidth].*kSize);
}

struct PairTiling {
  ConvolutionAxis axes[kAxes];  // the second layer's
  Rectangle tile;               // of its output
  Rectangle span;               // of its input, padding included, that a tile reads
  Divisor tilesAcross;
  Divisor tilesDown;
  int tiles = 0;

  PairTiling() = default;
  PairTiling(const Geometry& second, int rows, int columns);

  __host__ __device__ __forceinline__ Pixel firstPixelOf(uint32_t index) const {
    Pixel pixel{};
    pixel.at[kWidth] = static_cast<int>(tilesAcross.split(index) * tile.width.value);
    pixel.at[kHeight] = static_cast<int>(tilesDown.split(index)) * tile.height;
    pixel.image = static_cast<int>(index);
    return pixel;
  }

  std::string name() const;
};

// The `most` tilings with the fewest estimated cycles. Those that have no estimate do not fit.
std::vector<PairTiling> bestTilings(
    const Geometry& second, size_t most,
    const std::function<std::optional<double>(const PairTiling&)>& estimate);

}  // namespace saker::kernels::convolution
