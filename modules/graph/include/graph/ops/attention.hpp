// Attention, which the compiler makes of two products and what lies around them.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// softmax(query * transposed(key) * scale + terms) * value, of shape [B,H,Lq,Dv].
// Inputs: query [B,H,Lq,D], key [B,H,Lk,D], value [B,H,Lk,Dv], then a mask or two grid terms.
struct Attention {
  static constexpr OpSignature kSignature{"Attention", 3, 6};
  // Broadcasts to [P,H,Lq,Lk], where P divides B. Image b takes mask b % P, as windows do.
  static constexpr size_t kMask = 3;
  // For keys on a grid of R rows and C columns: [...,R] and [...,C], whose other axes count the
  // queries of all heads and images. Key r * C + c gets element r of one and c of the other.
  static constexpr size_t kRowTerm = 4;
  static constexpr size_t kColumnTerm = 5;

  float scale = 1;
  SAKER_FIELDS(scale)
  void infer(Inference& io) const;
  // [P,H,Lq,Lk]
  static Shape maskShapeFor(const Shape& query, const Shape& key, const Shape& mask);
};

// With weights = query * transposed(key): weights * value / (sum of a row of weights + epsilon).
// The inputs are as Attention's first three. Only plans for a GPU have it.
struct LinearAttention {
  static constexpr OpSignature kSignature{"LinearAttention", 3, 3};
  bool rectifies = false;  // whether the query and the key first go through a ReLU
  float epsilon = 0;
  SAKER_FIELDS(rectifies, epsilon)
  void infer(Inference& io) const;
};

}  // namespace saker::ops
