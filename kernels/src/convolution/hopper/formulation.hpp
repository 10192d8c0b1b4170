// The ways to write a convolution as a product of matrices, whatever the tiles.
#pragma once

#include "convolution/hopper/gemm.hpp"

namespace saker::kernels::convolution {

struct Formulation {
  std::string name;
  Geometry geometry;  // as the loader sees it, which may be with two pixels as one
  PixelLoader loader = PixelLoader::Matrix;
  int stepSize = 64;
  // The taps of this many axes, from the width up, share a load.
  int sharedAxes = 0;
  int walk[kAxes] = {};  // see GemmArguments::walk
  int steps = 0;
  WeightPacking weights;

  bool shares(int axis) const { return axis >= kAxes - sharedAxes; }
  int stepsAlong(int axis) const { return shares(axis) ? geometry.axes[axis].taps : 1; }
  int loadsAlong(int axis) const { return geometry.axes[axis].taps / stepsAlong(axis); }
  int stepsPerLoad() const { return stepsAlong(kHeight) * stepsAlong(kWidth); }
  int rowBytes() const { return 2 * stepSize; }
  int64_t rows() const {
    return int64_t{geometry.batch} * walk[kDepth] * walk[kHeight] * walk[kWidth];
  }
  // How many rows a load has beyond its tile's.
  int64_t haloRows() const;
  // Where the copy engine's walk ends, counted from the input's last pixel.
  int upperCorner(int axis) const;
};

std::vector<Formulation> formulationsOf(const Geometry& geometry);

// Describes the input at `address` to the copy engine, for loads of `rows` pixels.
cudaError_t describePixels(const Formulation& formulation, const void* address, int rows,
                           CUtensorMap& map);

}  // namespace saker::kernels::convolution
