// Running sums and products.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// Inputs: data, axis (one element).
struct Cumulative {
  static constexpr OpSignature kSignature{"Cumulative", 2, 2, inputSet({1})};
  bool product = false;
  bool exclusive = false;  // an element is left out of its own result
  bool reverse = false;
  SAKER_FIELDS(product, exclusive, reverse)
  void infer(Inference& io) const;
  static int axisOf(int rank, const HostTensor& axis);
};

}  // namespace saker::ops
