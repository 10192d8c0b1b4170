// softmax(query x transposed key * scale + mask) x value in one kernel, for narrow heads in
// float16.
#pragma once

#include <vector>

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// All are [images, heads, rows, width]. The rows of the float16 ones are contiguous and start on a
// multiple of 16 bytes.
struct AttentionOperands {
  TensorView query;
  TensorView key;
  TensorView value;
  TensorView mask;  // float32 in the shape of the scores, with any strides; unused if data is null
  TensorView output;
  float scale = 1;
};

struct AttentionTiling {
  int queriesPerWarp = 16;
  int keySplits = 1;  // warps that share some queries, each taking a part of the keys
  int tilesPerBlock = 1;
};

// Those worth timing. None if a width is over 64 or no multiple of 8.
std::vector<AttentionTiling> attentionTilings(const Gpu& gpu, const AttentionOperands& operands);

cudaError_t attention(const Gpu& gpu, cudaStream_t stream, const AttentionOperands& operands,
                      const AttentionTiling& tiling);

}  // namespace saker::kernels
