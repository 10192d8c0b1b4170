// From a detector's outputs to boxes in a frame. No file holds this op: DetectionModel appends it.
#pragma once

#include "box_choice.hpp"
#include "graph/op.hpp"

namespace saker::ops {

// Inputs, all Float32 but the last:
//   0 boxes [N,4]   1 scores [N,C]   2 a BoxChoice, as [9]
//   3 objectness [N,1], optional, which multiplies the scores
//   4 classes [N,1], optional; else a box has the first of its best-scoring classes
//   5 the height and width of the network's input as Int64 [2], for BoxCoding::Cells
// The boxes with at least the least score are placed in the frame and walked by falling score, then
// rising index. One is dropped if its intersection over union with an earlier one that was kept, of
// its class unless acrossClasses, is over mostOverlap.
// The output is [min(N, limit), 7]: rows of index, class, score, x1, y1, x2, y2, then rows of -1.
struct SelectBoxes {
  enum Input : uint8_t { kBoxes, kScores, kChoice, kObjectness, kClasses, kInputSize };
  static constexpr OpSignature kSignature{"SelectBoxes", 3, 6, inputSet({kInputSize})};
  static constexpr int64_t kColumns = 7;
  BoxCoding coding = BoxCoding::Centre;
  int64_t limit = INT64_MAX;
  SAKER_FIELDS(coding, limit)
  void infer(Inference& io) const;

  // Empty for an undefined tensor.
  static CellPyramid cellsOf(const HostTensor& inputSize);
};

}  // namespace saker::ops
