// The softmax of attention whose heads are mixed before and after it.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

inline constexpr int kMostTalkingHeads = 16;
inline constexpr int kMostTalkingKeys = 1024;

struct HeadMixing {
  float weights[kMostTalkingHeads][kMostTalkingHeads] = {};  // by input, then by output
  float bias[kMostTalkingHeads] = {};
};

// Both views are [images, queries, keys, heads], in float16 with any strides.
cudaError_t talkingSoftmax(const Gpu& gpu, cudaStream_t stream, const HeadMixing& before,
                           const HeadMixing& after, const TensorView& scores,
                           const TensorView& output);

}  // namespace saker::kernels
