// Ops of two-stage detectors, which the compiler makes from what most exporters spell out.
#pragma once

#include "graph/ops/sampling.hpp"

namespace saker::ops {

// RoiAlign in which each box chooses its map. Inputs: boxes [R,5] as image, x1, y1, x2, y2; the
// level of each [R], an Int32; a map [N,C,H,W] for each level. Output: [R,C,height,width], with
// zeros for a box whose level is none of these.
struct PyramidRoiAlign {
  static constexpr size_t kFirstMap = 2;
  static constexpr size_t kMostLevels = 8;
  static constexpr OpSignature kSignature{"PyramidRoiAlign", kFirstMap + 1,
                                          kFirstMap + kMostLevels};
  std::vector<RoiAlign> levels;  // all of one height and width
  SAKER_FIELDS(levels)
  void infer(Inference& io) const;
};

// Inputs: masks [R,h,w], and at least R Int64 boxes of x1, y1, x2, y2, whose second corner is
// inside. Output: [R,height,width], zeros with each mask stretched over its box, as by a linear
// Resize with half-pixel coordinates. A box may leave the picture.
struct PasteMasks {
  static constexpr OpSignature kSignature{"PasteMasks", 2, 2};
  int64_t height = 1;
  int64_t width = 1;
  SAKER_FIELDS(height, width)
  void infer(Inference& io) const;
};

}  // namespace saker::ops
