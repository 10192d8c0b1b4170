// Shape rules of the detection layers.
#include "graph/ops/detection.hpp"

namespace saker::ops {
namespace {

void requireFloat(const Inference& io, size_t input, std::string_view what) {
  require(io.type(input) == DType::Float32, "expected ", what, " of float32, found ",
          io.type(input));
}

void requireImages(const Inference& io) {
  requireFloat(io, 0, "data");
  require(io.rank(0) == 4, "expected data of 4 axes, found ", io.shape(0));
}

void requireCount(int64_t count, std::string_view what) {
  require(count >= 1 && count <= INT32_MAX, "expected ", what, " from 1 to ", INT32_MAX, ", found ",
          count);
}

// The value of an input that holds a height and a width, as far as it is known.
Shape heightAndWidth(const Inference& io, size_t input) {
  require(io.rank(input) == 1 && mayEqual(io.shape(input)[0], 2),
          "expected a height and a width, found a tensor of shape ", io.shape(input));
  const HostTensor* given = io.constant(input);
  if (given == nullptr) return {kUnknown, kUnknown};
  Shape sizes = given->toInts();
  require(sizes[0] > 0 && sizes[1] > 0, "expected a positive height and width, found ", sizes);
  return sizes;
}

// How many rows of `columns` values an input of boxes has.
int64_t rowCount(const Inference& io, size_t input, int64_t columns) {
  requireFloat(io, input, "boxes");
  const Shape& shape = io.shape(input);
  require(!shape.empty() && mayEqual(shape.back(), columns), "expected boxes in rows of ", columns,
          " values, found ", shape);
  return elementCount(shape, 0, rankOf(shape) - 1);
}

void requirePerImage(const Inference& io, size_t input, std::string_view what, int64_t priors,
                     int64_t perPrior) {
  requireFloat(io, input, what);
  const Shape& shape = io.shape(input);
  require(shape.size() >= 2 && mayEqual(shape[0], io.shape(0)[0]) &&
              mayEqual(elementCount(shape, 1, rankOf(shape)), elementCount({priors, perPrior})),
          "expected each image to have ", perPrior, " ", what, " for each of ", priors,
          " priors, found ", shape);
}

void setCropShape(Inference& io, int64_t boxes, int64_t height, int64_t width) {
  requireCount(height, "a height");
  requireCount(width, "a width");
  require(io.shape(0)[2] != 0 && io.shape(0)[3] != 0, "expected data with pixels, found ",
          io.shape(0));
  io.setShape(0, {boxes, io.shape(0)[1], height, width});
}

}  // namespace

void PriorBox::infer(Inference& io) const {
  require(!widths.empty() && widths.size() == heights.size(),
          "expected as many heights as widths and at least one, found ", heights.size(), " and ",
          widths.size());
  require(!offsetsX.empty() && offsetsX.size() == offsetsY.size(),
          "expected as many offsets along y as along x and at least one, found ", offsetsY.size(),
          " and ", offsetsX.size());
  require(variances.size() == 4, "expected 4 variances, found ", variances.size());
  require(stepX >= 0 && stepY >= 0, "expected steps of 0 or more, found ", stepX, " and ", stepY);
  const Shape map = heightAndWidth(io, 0);
  heightAndWidth(io, 1);
  const auto perCell = static_cast<int64_t>(widths.size() * offsetsX.size());
  io.setShape(0, {1, 2, elementCount({map[0], map[1], perCell, 4})});
}

void DetectionOutput::infer(Inference& io) const {
  requireCount(classes, "a number of classes");
  requireCount(keepTopK, "a number of detections to keep");
  requireFloat(io, 2, "priors");
  const Shape& priors = io.shape(2);
  require(priors.size() >= 3 && priors[0] != 0 &&
              (mayEqual(priors[1], 2) || (varianceInDeltas && priors[1] == 1)),
          "expected priors of shape [1,2,?]", varianceInDeltas ? " or [1,1,?]" : "", ", found ",
          priors);
  const int64_t corners = elementCount(priors, 2, rankOf(priors));
  require(corners == kUnknown || corners % 4 == 0, "expected 4 values a prior, found ", priors);
  require(corners != 0, "expected at least one prior, found ", priors);
  const int64_t count = corners == kUnknown ? kUnknown : corners / 4;
  requirePerImage(io, 0, "deltas", count, 4 * locationsPerPrior());
  requirePerImage(io, 1, "scores", count, classes);
  if (clip && !normalized) {
    require(io.has(3), "boxes in pixels need the image's size to be clipped");
    requireFloat(io, 3, "an image size");
    const int64_t values = elementCount(io.shape(3));
    require(values == kUnknown || values >= 2, "expected the image's height and width, found ",
            io.shape(3));
  }
  io.setShape(0, {1, 1, elementCount({io.shape(0)[0], keepTopK}), kDetectionColumns});
}

void CropAndResize::infer(Inference& io) const {
  requireImages(io);
  const int64_t boxes = rowCount(io, 1, io.has(2) ? 4 : kDetectionColumns);
  if (io.has(2)) {
    require(io.type(2) == DType::Int32 && io.rank(2) == 1 && mayEqual(io.shape(2)[0], boxes),
            "expected an int32 image index for each of the boxes ", io.shape(1), ", found ",
            io.type(2), " ", io.shape(2));
  }
  setCropShape(io, boxes, height, width);
}

void RoiPooling::infer(Inference& io) const {
  requireImages(io);
  setCropShape(io, rowCount(io, 1, 5), height, width);
}

void Region::infer(Inference& io) const {
  requireImages(io);
  requireCount(classes, "a number of classes");
  require(!anchors.empty() && anchors.size() % 2 == 0,
          "expected a width and a height for each anchor, found ", anchors.size(), " values");
  heightAndWidth(io, 1);
  const Shape& data = io.shape(0);
  require(mayEqual(data[1], anchorCount() * columns()), "expected ", anchorCount() * columns(),
          " channels for ", anchorCount(), " anchors and ", classes, " classes, found ", data[1]);
  const int64_t rows = elementCount({data[2], data[3], anchorCount()});
  if (data[0] == kUnknown) return;
  io.setShape(0, data[0] == 1 ? Shape{rows, columns()} : Shape{data[0], rows, columns()});
}

void Lrn::infer(Inference& io) const {
  requireFloat(io, 0, "data");
  require(io.rank(0) >= 2, "expected data with a channel axis, found ", io.shape(0));
  requireCount(size, "a size");
  io.setShape(0, io.shape(0));
}

}  // namespace saker::ops
