// Group and instance normalisation.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// Inputs: data [N,C,...], scale [C], bias [C]. Computes (x - mean) / sqrt(variance + epsilon) *
// scale + bias, with a mean and a variance for each image and group of adjacent channels.
struct GroupNorm {
  static constexpr OpSignature kSignature{"GroupNorm", 3, 3};
  int64_t groups = 0;  // 0 for a group per channel
  float epsilon = 1e-5F;
  SAKER_FIELDS(groups, epsilon)
  void infer(Inference& io) const;
  int64_t groupCount(int64_t channels) const { return groups == 0 ? channels : groups; }
};

}  // namespace saker::ops
