// Products of float16 matrices that each lie by rows or by columns, with an epilogue.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/epilogue.hpp"

namespace saker::kernels {

// [..., rows, inner] times [..., inner, columns], with the same batch axes and any strides along
// those. The bias has a value for each column, and the residual lies as the output does.
struct BatchedGemmOperands {
  TensorView left;
  TensorView right;
  TensorView output;
  Epilogue epilogue;
};

struct BatchedGemmVariant {
  std::string name;
  std::function<cudaError_t(const BatchedGemmOperands& operands, cudaStream_t stream)> launch;
};

// In bytes, of each address.
struct BatchedGemmAlignments {
  size_t left = 0;
  size_t right = 0;
  size_t results = 0;  // the output and the residual
};

// None unless all operands can move in pairs of elements. A residual of rank 0 is left out.
std::vector<BatchedGemmVariant> batchedGemmVariants(const Gpu& gpu,
                                                    const BatchedGemmOperands& operands,
                                                    const BatchedGemmAlignments& alignments);

}  // namespace saker::kernels
