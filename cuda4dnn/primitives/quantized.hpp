// What the primitives that write or multiply 8-bit values share.
#pragma once

#include "kernels/quantize.hpp"
#include "primitive.hpp"

namespace saker::cuda {

// The output of a Quantize step, as kernels are told of it.
struct QuantizedOutput {
  kernels::TensorView view;
  kernels::Quantizing quantizing;

  explicit QuantizedOutput(const Step& quantize);
};

// For kernels that are given Launch::notFinite in their Quantizing.
Candidates reportingOverflow(Candidates candidates);

// float8_products.cpp: a pointwise QuantizedConv in FP8, by cuBLASLt.
void offerFloat8Products(Candidates& candidates, const Preparation& preparation);

}  // namespace saker::cuda
