// The shape rules of SelectBoxes and DrawMasks.
#include "graph/ops/select_boxes.hpp"

#include <algorithm>

namespace saker::ops {

CellPyramid SelectBoxes::cellsOf(const HostTensor& inputSize) {
  if (!inputSize) return {};
  const Ints sizes = inputSize.toInts();
  require(sizes.size() == 2 && sizes[0] > 0 && sizes[1] > 0,
          "expected a height and a width, found ", sizes);
  return {static_cast<int32_t>(sizes[1]), static_cast<int32_t>(sizes[0])};
}

void SelectBoxes::infer(Inference& io) const {
  const auto expectColumns = [&](Input input, int64_t columns, std::string_view what) {
    if (!io.has(input)) return;
    const Shape& shape = io.shape(input);
    require(io.type(input) == DType::Float32 && shape.size() == 3 && shape[2] != 0 &&
                mayEqual(shape[0], io.shape(kBoxes)[0]) &&
                mayEqual(shape[1], io.shape(kBoxes)[1]) && mayEqual(shape[2], columns),
            "expected a row of float32 ", what, " for each box, found ", io.type(input), " ",
            shape);
  };
  expectColumns(kBoxes, 4, "coordinates");
  expectColumns(kScores, kUnknown, "scores");
  expectColumns(kObjectness, 1, "objectness");
  expectColumns(kClasses, 1, "classes");
  expectColumns(kAngles, 1, "angles");
  require(io.type(kChoice) == DType::Float32 &&
              mayEqual(elementCount(io.shape(kChoice)), BoxChoice::kFloats),
          "expected ", BoxChoice::kFloats, " float32 settings, found ", io.shape(kChoice));
  require(coding != BoxCoding::Cells || io.has(kInputSize), "cells need the input's size");

  const int64_t boxes = io.shape(kBoxes)[1];
  if (const HostTensor* size = io.constant(kInputSize); size != nullptr && boxes != kUnknown) {
    const CellPyramid cells = cellsOf(*size);
    require(cells.hasCells(boxes), "expected a box for each cell of strides 8, 16 and 32 in ",
            cells.width, "x", cells.height, " pixels, found ", boxes, " boxes");
  }
  io.setShape(
      0, {io.shape(kBoxes)[0], boxes == kUnknown ? kUnknown : std::min(boxes, limit), kColumns});
}

void DrawMasks::infer(Inference& io) const {
  require(io.type(0) == DType::Float32 && io.rank(0) == 3 && elementCount(io.shape(0)) != 0,
          "expected float32 maps [M,H,W], found ", io.type(0), " ", io.shape(0));
  const Shape& patches = io.shape(1);
  require(io.type(1) == DType::Float32 && patches.size() == 2 && patches[0] != 0 &&
              (patches[1] == kUnknown || patches[1] > MaskPatch::kFloats),
          "expected a row of float32 for each patch, found ", io.type(1), " ", patches);
  io.setShape(0, {words});
}

}  // namespace saker::ops
