// Expansions that ops of several families are made of.
#pragma once

#include "graph/ops/linear.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {

// attention.cpp: between [B,L,H*D] and [B,H,L,D].
Value splitHeads(const Value& x, int64_t heads);
Value mergeHeads(const Value& x);
// Of queries and keys [B,H,L,D]. The scale is the node's attribute, or else 1 / sqrt(D).
Value attentionScores(const Call& node, const Value& queries, const Value& keys);

// products.cpp: from inputs 0 to 2 and Gemm's attributes.
Value generalProduct(const Call& node);

// quantized.cpp
// One value, or one for each position along an axis of `data`; it may be left out.
Value spreadAlong(const Value& parameter, int64_t axis, const Value& data);
// A vector as a column, with a value for each row of a product's left operand.
Value perRow(const Value& parameter);
Value withoutZeroPoint(const Value& x, const Value& zeroPoint, DType type);
struct QuantizedOperand {
  Value integers;
  Value scale;
  Value zeroPoint;  // optional
};
QuantizedOperand quantizedByItsRange(const Value& x);

// integer.cpp: in float32, from an exact sum.
Value productOf(const QuantizedOperand& left, const QuantizedOperand& right);

// sampling.cpp
struct DeformableConv {
  ops::Conv convolution;
  int64_t offsetGroups = 1;
  Value weights;
  Value offsets;
  Value mask;  // optional, as is the bias
  Value bias;

  Value of(const Value& x) const;
};

}  // namespace saker::onnx
