// Attention among the channels of a head, in float16: few rows, each as long as there are tokens.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// Divides each row by sqrt(mean of its squares + epsilon), and multiplies it by its scale.
struct ChannelNorm {
  TensorView scale;  // float32, broadcast to the operand; of rank 0 where there is no norm
  float epsilon = 0;
};

// The views are [images, heads, rows, width] as in AttentionOperands, with the rows side by side.
struct ChannelAttentionOperands {
  TensorView query;
  TensorView key;
  TensorView value;
  TensorView output;
  ChannelNorm queryNorm;
  ChannelNorm keyNorm;
  float scale = 1;
};

struct ChannelAttentionVariant {
  std::string name;
  std::function<cudaError_t(const ChannelAttentionOperands& operands, cudaStream_t stream)> launch;
};

// None for an odd number of rows or more than 64. `alignment` is that of all four addresses.
std::vector<ChannelAttentionVariant> channelAttentionVariants(
    const Gpu& gpu, const ChannelAttentionOperands& operands, size_t alignment);

}  // namespace saker::kernels
