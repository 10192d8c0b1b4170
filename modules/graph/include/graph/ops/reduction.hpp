// Ops that combine the elements along some axes. Sums are taken in float32 or better.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// Inputs: data, axes (optional or empty: all).
struct Reduce {
  static constexpr OpSignature kSignature{"Reduce", 1, 2, inputSet({1})};
  enum class Kind : uint8_t { Sum, Mean, Max, Min, Product };
  Kind kind = Kind::Sum;
  bool keepDims = true;
  SAKER_FIELDS(kind, keepDims)
  void infer(Inference& io) const;
  // Whether each axis is reduced. `axes` is an undefined tensor where it is left out.
  static std::vector<bool> reducedAxes(int rank, const HostTensor& axes);
};

// Along one axis.
struct Softmax {
  static constexpr OpSignature kSignature{"Softmax"};
  int64_t axis = -1;
  bool logarithm = false;
  SAKER_FIELDS(axis, logarithm)
  void infer(Inference& io) const;
};

// (x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes from `axis` on.
// Inputs: data, then scale, bias and residual, all optional and broadcast to the data. A residual
// is added to the data first; that sum is the optional second output.
struct LayerNorm {
  static constexpr OpSignature kSignature{"LayerNorm", 1, 4};
  int64_t axis = -1;
  float epsilon = 1e-5F;
  bool subtractMean = true;  // false gives RMS normalisation
  SAKER_FIELDS(axis, epsilon, subtractMean)
  void infer(Inference& io) const;
};

}  // namespace saker::ops
