// The orders in which convolution kernels read their weights.
#pragma once

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

// Float32, as [tap][channel of the group][output channel].
WeightPacking tapMajorWeights(const Geometry& geometry);

// Output channels are reordered and padded in runs of this many.
inline constexpr int kColumnGroup = 32;

inline int paddedColumns(int outputChannels) {
  return divideUp(outputChannels, kColumnGroup) * kColumnGroup;
}

// The products that a matrix kernel sums for each output channel.
struct ProductOrder {
  std::string name;  // tells apart the orders for one shape of weights
  int outputChannels = 0;
  int filterSize = 0;
  // Each product's place within a filter, or -1 for a zero. They fill whole steps.
  std::vector<int> sources;
};

// Float16, as [step][output channel][`stepSize` products]: the swizzled image that wgmma reads from
// shared memory, so that any tile of a step is one run of bytes.
WeightPacking swizzledWeights(ProductOrder order, int stepSize);

inline constexpr int kFragmentStep = 32;

// Float16, as [group of columns][step][column][kFragmentStep products], so that a warp reads the
// registers of mma.sync in whole lines.
WeightPacking fragmentWeights(ProductOrder order);

// The packing for [C,M,...] weights of a transposed convolution, given that for its pointwise form.
WeightPacking spreadWeights(const Geometry& geometry, const WeightPacking& pointwise);

}  // namespace saker::kernels::convolution
