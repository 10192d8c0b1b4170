// Converts a caller's values to the type that a model takes.
#pragma once

#include "graph/tensor.hpp"

namespace saker {

// As Tensor::converted, but fails on the first value that an integer type or Bool cannot hold.
// Floating-point types round.
Tensor convertedExactly(const Tensor& values, DType type);

}  // namespace saker
