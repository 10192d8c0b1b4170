// Convolutions and products. All three take the inputs
//   0 data   1 weights   2 bias, optional: a value per output channel or column
// and from 3 on the operands of the epilogue, which the compiler fuses in. Input 0 of that program
// is the biased result and its input k is the node's input k + 2, broadcast to the output.
#pragma once

#include "graph/ops/elementwise.hpp"
#include "graph/ops/window.hpp"

namespace saker::ops {

inline constexpr size_t kData = 0;
inline constexpr size_t kWeights = 1;
inline constexpr size_t kBias = 2;

// The node's input behind input `programInput` (from 1) of its epilogue.
constexpr size_t epilogueOperand(int programInput) { return kBias + programInput; }

// Data [N,C,...], weights [M,C/groups,...].
struct Conv {
  static constexpr OpSignature kSignature{"Conv", 2, kAnyCount};
  Window window;
  int64_t groups = 1;
  ScalarProgram epilogue;
  SAKER_FIELDS(window, groups, epilogue)
  void infer(Inference& io) const;
  WindowGeometry geometry(const Shape& data, const Shape& weights) const;
};

// Data [N,C,...], weights [C,M/groups,...].
struct ConvTranspose {
  static constexpr OpSignature kSignature{"ConvTranspose", 2, kAnyCount};
  Window window;
  int64_t groups = 1;
  Ints outputPadding;
  Shape outputSizes;  // spatial; if given, it decides the pads
  ScalarProgram epilogue;
  SAKER_FIELDS(window, groups, outputPadding, outputSizes, epilogue)
  void infer(Inference& io) const;
  // Input position i and tap k add to output position i * stride + k * dilation - padsBegin. The
  // output padding is taken off padsEnd, so pads may be negative.
  WindowGeometry geometry(const Shape& data, const Shape& weights) const;
};

// NumPy's matmul: batch axes broadcast, and an operand of rank 1 is a row or a column.
struct MatMul {
  static constexpr OpSignature kSignature{"MatMul", 2, kAnyCount};
  ScalarProgram epilogue;
  SAKER_FIELDS(epilogue)
  void infer(Inference& io) const;
};

// Null for other ops.
const ScalarProgram* epilogueOf(const Op& op);
Op withEpilogue(const Op& op, ScalarProgram epilogue);

}  // namespace saker::ops
