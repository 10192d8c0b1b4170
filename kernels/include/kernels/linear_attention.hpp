// Attention without a softmax, whose cost grows linearly with the tokens. It sums in float32.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// The views are [images, heads, tokens, width], of any float type and strides.
struct LinearAttentionOperands {
  TensorView query;
  TensorView key;
  TensorView value;
  TensorView output;
  bool rectifies = false;  // the queries and keys
  float epsilon = 0;
};

struct LinearAttentionVariant {
  std::string name;
  size_t workspaceBytes = 0;
  std::function<cudaError_t(const LinearAttentionOperands& operands, void* workspace,
                            cudaStream_t stream)>
      launch;
};

// None for heads over 64 wide.
std::vector<LinearAttentionVariant> linearAttentionVariants(
    const Gpu& gpu, const LinearAttentionOperands& operands);

}  // namespace saker::kernels
