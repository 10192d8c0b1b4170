// The ways to write a convolution as a product of matrices, whatever the tiles.
#pragma once

#include "convolution/hopper/gemm.hpp"
#include "convolution/rewriting.hpp"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution {

struct Formulation {
  std::string name;
  Rewriting rewriting;
  Geometry geometry = rewriting.geometry;  // as the loader sees it, which may be with more taps
  PixelLoader loader = PixelLoader::Matrix;
  int rowBytes = 128;  // of a step
  // The taps of this many axes, from the width up, share a load.
  int sharedAxes = 0;
  int walk[kAxes] = {};  // see GemmArguments::walk
  int steps = 0;
  bool overlapsRows = false;  // see GemmArguments::pixelBytes
  ProductOrder order;

  WeightPacking weights(int threadChannels) const {
    return rewriting.weights(swizzledWeights(order, rowBytes, threadChannels));
  }

  bool shares(int axis) const { return axis >= kAxes - sharedAxes; }
  int loadsAlong(int axis) const {
    return shares(axis) || overlapsRows ? 1 : geometry.axes[axis].taps;
  }
  int stepsAlong(int axis) const {
    return (overlapsRows ? axis == kHeight : shares(axis)) ? geometry.axes[axis].taps : 1;
  }
  int stepsPerLoad() const { return stepsAlong(kHeight) * stepsAlong(kWidth); }
  int stepSize() const { return rowBytes / geometry.inputBytes(); }
  int pixelBytes() const { return overlapsRows ? kVectorBytes : rowBytes; }
  int64_t rows() const {
    return int64_t{geometry.batch} * walk[kDepth] * walk[kHeight] * walk[kWidth];
  }
  bool rowsArePixels() const {
    return geometry.spreadPixels() == 1 && rows() == geometry.outputPixels();
  }
  // Whether a tile can leave out lines of taps, and so many lie in the padding that it may pay.
  bool maySkipPadding() const;
  // How many rows a copy has beyond its tile's.
  int64_t haloRows() const;
  // Where the copy engine's walk ends, counted from the input's last pixel.
  int upperCorner(int axis) const;
};

std::vector<Formulation> formulationsOf(const Geometry& geometry);

// Of the output or the residual, where their pixels are evenly spaced.
std::optional<int> resultPitch(const Geometry& geometry, const Strides& strides);

// Describes the tensors that the plan's arguments point to, as far as the copy engine moves them.
cudaError_t describeTensors(const Formulation& formulation, const GemmPlan& plan, TensorMaps& maps);

// Of the input, where a pointwise convolution reads all its pixels and they are evenly spaced.
std::optional<int> matrixPitch(const Geometry& geometry);

}  // namespace saker::kernels::convolution
