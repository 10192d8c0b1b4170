// Shape rules of RoiAlign and GridSample.
#include "graph/ops/sampling.hpp"

namespace saker::ops {
namespace {

void checkSampledMap(const Inference& io) {
  require(isFloat(io.type(0)) && io.type(1) == io.type(0),
          "expected data and positions of one floating-point type, found ", io.type(0), " and ",
          io.type(1));
  require(elementCount(io.shape(0), 2, io.rank(0)) != 0, "cannot sample the empty ", io.shape(0));
}

}  // namespace

void RoiAlign::infer(Inference& io) const {
  constexpr int64_t kMaxSamplingRatio = 1024;
  const Shape& boxes = io.shape(1);
  require(io.rank(0) == 4 && io.rank(1) == 2 && io.rank(2) == 1 && mayEqual(boxes[1], 4) &&
              mayEqual(boxes[0], io.shape(2)[0]),
          "expected data [N,C,H,W], boxes [R,4] and images [R], found ", io.shape(0), ", ", boxes,
          " and ", io.shape(2));
  checkSampledMap(io);
  require(io.type(2) == DType::Int32 || io.type(2) == DType::Int64,
          "expected int32 or int64 image numbers, found ", io.type(2));
  require(height > 0 && width > 0, "expected a positive output size, found ", Ints{height, width});
  require(samplingRatio >= 0 && samplingRatio <= kMaxSamplingRatio,
          "expected a sampling ratio from 0 to ", kMaxSamplingRatio, ", found ", samplingRatio);
  io.setShape(0, {boxes[0], io.shape(0)[1], height, width});
}

void GridSample::infer(Inference& io) const {
  const Shape& data = io.shape(0);
  const Shape& grid = io.shape(1);
  require(data.size() >= 3 && grid.size() == data.size() && mayEqual(data[0], grid[0]) &&
              mayEqual(grid.back(), io.rank(0) - 2),
          "expected data [N,C,H,W] with a grid [N,h,w,2], or the like in another rank, found ",
          data, " and ", grid);
  // The taps of one sample double or more with each axis.
  constexpr int kMostSampledAxes = 6;
  require(io.rank(0) - 2 <= kMostSampledAxes, "expected at most ", kMostSampledAxes,
          " spatial axes, found ", data);
  checkSampledMap(io);
  Shape result{data[0], data[1]};
  result.insert(result.end(), grid.begin() + 1, grid.end() - 1);
  io.setShape(0, result);
}

}  // namespace saker::ops
