// Scaled dot-product attention, which the compiler makes of two products around a softmax.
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

}  // namespace saker::ops
