// Shape rules of PyramidRoiAlign and PasteMasks.
#include "graph/ops/two_stage.hpp"

#include <array>

namespace saker::ops {

void PyramidRoiAlign::infer(Inference& io) const {
  const Shape& boxes = io.shape(0);
  require(io.rank(0) == 2 && mayEqual(boxes[1], 5) && io.rank(1) == 1 &&
              mayEqual(boxes[0], io.shape(1)[0]) && io.type(1) == DType::Int32,
          "expected boxes [R,5] and int32 levels [R], found ", boxes, " and ", io.type(1), " ",
          io.shape(1));
  require(io.inputCount() == kFirstMap + levels.size(), "expected ", levels.size(), " maps, found ",
          io.inputCount() - kFirstMap);
  const TensorInfo corners{io.type(0), Shape{boxes[0], 4}, {}};
  for (size_t map = kFirstMap; map < io.inputCount(); ++map) {
    const RoiAlign& level = levels[map - kFirstMap];
    require(level.height == levels[0].height && level.width == levels[0].width,
            "expected one output size for all levels");
    Op(level).infer(std::array{&io.info(map), &corners, &io.info(1)}, 1);
    require(io.type(map) == DType::Float32 && io.rank(map) == 4 &&
                mayEqual(io.shape(map)[1], io.shape(kFirstMap)[1]),
            "expected float32 maps [N,C,H,W] of one C, found ", io.type(map), " ", io.shape(map));
  }
  io.setShape(0, {boxes[0], io.shape(kFirstMap)[1], levels[0].height, levels[0].width});
}

void PasteMasks::infer(Inference& io) const {
  const Shape& masks = io.shape(0);
  const Shape& boxes = io.shape(1);
  require(io.type(0) == DType::Float32 && io.type(1) == DType::Int64,
          "expected float32 masks and int64 boxes, found ", io.type(0), " and ", io.type(1));
  require(io.rank(0) == 3 && masks[1] != 0 && masks[2] != 0 && io.rank(1) == 2 &&
              mayEqual(boxes[1], 4) && (boxes[0] == kUnknown || boxes[0] >= masks[0]),
          "expected masks [R,h,w] and a box for each, found ", masks, " and ", boxes);
  io.setShape(0, {masks[0], height, width});
}

}  // namespace saker::ops
