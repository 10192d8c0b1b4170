// The orders in which convolution kernels read their weights.
#pragma once

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

// Float32, as [tap][channel of the group][output channel].
WeightPacking tapMajorWeights(const Geometry& geometry);

// Output channels are reordered and padded in runs of this many.
inline constexpr int kColumnGroup = 32;

// Float16, as [step][output channel][`stepSize` products]: the swizzled image that tensor cores
// read from shared memory, so that any tile of a step is one run of bytes. `sources` gives each
// product's place within one output channel's weights, or -1 for a zero; `order` names that list.
WeightPacking swizzledWeights(int outputChannels, int filterSize, int stepSize,
                              std::vector<int> sources, const std::string& order);

}  // namespace saker::kernels::convolution
