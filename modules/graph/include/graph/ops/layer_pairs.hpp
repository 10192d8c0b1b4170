// A convolution and the layer that alone reads it, as one node, so that a kernel can keep what lies
// between them on the chip. Only the compiler makes these. Their epilogues have no operands.
#pragma once

#include "graph/ops/linear.hpp"
#include "graph/ops/spatial.hpp"

namespace saker::ops {

inline constexpr size_t kDepthwiseWeights = 3;
inline constexpr size_t kDepthwiseBias = 4;

// Inputs: the first layer's data, weights and bias, then the second's weights and bias.
struct ConvDepthwise {
  static constexpr OpSignature kSignature{"ConvDepthwise", 2, 5};
  Conv first;
  Conv depthwise;
  SAKER_FIELDS(first, depthwise)
  void infer(Inference& io) const;
};

// Inputs: data, weights and bias. Channels that the weights have and the data lacks are zeros.
struct ConvPool {
  static constexpr OpSignature kSignature{"ConvPool", 2, 3};
  Conv first;
  Pool pool;
  SAKER_FIELDS(first, pool)
  void infer(Inference& io) const;
};

// Of what lies between the layers.
Shape middleShapeOf(const Conv& first, const Shape& data, const Shape& weights);

}  // namespace saker::ops
