// From a detector's outputs to boxes and masks in a frame. No file holds these ops: DetectionModel
// and Predictor append them.
#pragma once

#include "box_choice.hpp"
#include "graph/op.hpp"
#include "mask_patch.hpp"

namespace saker::ops {

// Inputs, for B images, all Float32 but the size:
//   0 boxes [B,N,4]   1 scores [B,N,C]   2 a BoxChoice, as floats
//   3 objectness [B,N,1], optional, which multiplies the scores
//   4 classes [B,N,1], optional; else a box has the first of its best-scoring classes
//   5 the height and width of the network's input as Int64 [2], for BoxCoding::Cells
//   6 angles [B,N,1], optional, by which the boxes are turned
// The boxes with at least the least score are placed in the frame and walked by falling score, then
// rising index. One is dropped if its intersection over union with an earlier one that was kept, of
// its class unless acrossClasses, is over mostOverlap. With angles it is TurnedBox's overlap, and
// earlier ones that were dropped count too.
// The output is [B, min(N, limit), 7]: rows of index, class, score, x1, y1, x2, y2, then rows of
// -1.
struct SelectBoxes {
  enum Input : uint8_t { kBoxes, kScores, kChoice, kObjectness, kClasses, kInputSize, kAngles };
  static constexpr OpSignature kSignature{"SelectBoxes", 3, 7, inputSet({kInputSize})};
  static constexpr int64_t kColumns = 7;
  BoxCoding coding = BoxCoding::Centre;
  int64_t limit = INT64_MAX;
  SAKER_FIELDS(coding, limit)
  void infer(Inference& io) const;

  // Empty for an undefined tensor.
  static CellPyramid cellsOf(const HostTensor& inputSize);
};

// Inputs, both Float32: maps [M,H,W], and patches [P, MaskPatch::kFloats + C], each a MaskPatch and
// the coefficients of its C maps, by rising firstWord.
// The output is Int32 [words]: the patches' words, and 0 between and after them.
struct DrawMasks {
  static constexpr OpSignature kSignature{"DrawMasks", 2, 2};
  int64_t words = 1;
  SAKER_FIELDS(words)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Int32; }
  void infer(Inference& io) const;
};

}  // namespace saker::ops
