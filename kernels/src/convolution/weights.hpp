// The orders in which convolution kernels read their weights.
#pragma once

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

// Float32, as [tap][channel of the group][output channel].
WeightPacking tapMajorWeights(const Geometry& geometry);

// Output channels are reordered so that each of the four threads that share a row of a tensor-core
// product holds neighbours: 8 of them, 16 where they are stored as bytes, or 4 as float32.
inline constexpr int kColumnGroup = 4 * kVectorChannels;
inline constexpr int kFloatChannels = 4;

inline int paddedColumns(int outputChannels, int threadChannels) {
  return divideUp(outputChannels, int64_t{4} * threadChannels) * 4 * threadChannels;
}

// The products that a matrix kernel sums for each output channel.
struct ProductOrder {
  std::string name;  // tells apart the orders for one shape of weights
  int outputChannels = 0;
  int filterSize = 0;
  OperandFormat format = OperandFormat::Half;
  int elementBytes = 0;  // of the data
  // Each product's place within a filter, or -1 for a zero. They fill whole steps.
  std::vector<int> sources;

  ProductOrder() = default;
  // With no products yet.
  ProductOrder(std::string name, const Geometry& geometry);

  // By tap and then by channel, padded only at the end.
  static ProductOrder tapsInTurn(const Geometry& geometry, int stepBytes);

  // A zero, if the geometry has no such tap or channel.
  void add(const Geometry& geometry, int tap, int channel);
};

// A swizzle exchanges the vectors of a row, by the 128-byte line that the row lies in, so that the
// same vector of eight rows lies in different banks. This is exclusive-ored into a vector's number.
__host__ __device__ constexpr int swizzleOf(uint32_t row, uint32_t rowBytes) {
  return static_cast<int>(row * rowBytes / 128 % (rowBytes / kVectorBytes));
}

// As [step][output channel][`stepBytes` of products]: the swizzled image that kernels read from
// shared memory, so that any tile of a step is one run of bytes.
//
// Split weights have steps of 128 bytes of data, and lie as [step][8 output channels][part][output
// channel][64 bytes], swizzled likewise. Within a step they are ordered so that lane 4g + t takes
// its rows' operands from channels 8t to 8t + 3 for the first 16 products, and from the next four
// for the rest.
WeightPacking swizzledWeights(ProductOrder order, int stepBytes, int threadChannels);

inline constexpr int kSplitRowBytes = 64;                   // of one part of a column, in a step
inline constexpr int kSplitPartBytes = 8 * kSplitRowBytes;  // from one part to the next

inline constexpr int kFragmentBytes = 64;

// As [group of columns][step][column][kFragmentBytes of products], so that a warp reads the
// registers of mma.sync in whole lines.
WeightPacking fragmentWeights(ProductOrder order);

// Filter after filter, each a whole number of vectors.
WeightPacking filterWeights(ProductOrder order);

// As [slab][step][kStepWeightBytes] of a Bundling, in float16 or in float32 rounded to TF32.
WeightPacking bundledWeights(const Geometry& geometry);

struct StripSlabs;
// In float16, where StripSlabs places them.
WeightPacking stripWeights(const Geometry& geometry, const StripSlabs& slabs);

// A matrix in float16, column after column, each padded to whole vectors.
WeightPacking transposedHalves(int rows, int columns);

// A dense layer's weights, [outputs, inputs] unless `byInput`, as [block of outputs][step of
// inputs][output of the block]: swizzled lines of 16 bits as in swizzledWeights, padded with zeros.
// One that follows another takes its inputs in the order of that one's columns.
WeightPacking blockedWeights(int outputs, int inputs, bool byInput, int blockOutputs, int stepBytes,
                             bool followsAnother, ElementType type = ElementType::Float16);

// For a pointwise layer that is to take each pixel's mean off its input. Filters whose weights add
// up to zero do that, and these still do when they have been rounded to float16.
WeightPacking centredWeights(const Geometry& geometry, const WeightPacking& plain);

// For a pointwise layer, given the packing for one in which each `set` groups are one.
WeightPacking weightsInSets(const Geometry& geometry, int set, const WeightPacking& wider);

// The packing for [C,M,...] weights of a transposed convolution, given that for its pointwise form.
WeightPacking spreadWeights(const Geometry& geometry, const WeightPacking& pointwise);

}  // namespace saker::kernels::convolution
