// Scaled dot-product attention, which the compiler makes of two products around a softmax.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// softmax(query * transposed(key) * scale + mask) * value, of shape [B,H,Lq,Dv].
// Inputs: query [B,H,Lq,D], key [B,H,Lk,D], value [B,H,Lk,Dv] and an optional mask, which
// broadcasts to [B,H,Lq,Lk].
struct Attention {
  static constexpr OpSignature kSignature{"Attention", 3, 4};
  float scale = 1;
  SAKER_FIELDS(scale)
  void infer(Inference& io) const;
};

}  // namespace saker::ops
