// Shape rules of the ops that rank, pick or accumulate elements.
#include "graph/ops/selection.hpp"

#include <algorithm>

#include "graph/ops/cumulative.hpp"

namespace saker::ops {
namespace {

int64_t onlyInteger(const HostTensor& tensor, std::string_view meaning) {
  require(tensor.count() == 1 && isInteger(tensor.type()), "expected one integer for ", meaning,
          ", found ", tensor.shape(), " of ", tensor.type());
  return tensor.toInts()[0];
}

}  // namespace

void TopK::infer(Inference& io) const {
  Shape result = io.shape(0);
  int64_t& size = result[normalizeAxis(axis, io.rank(0))];
  int64_t k = kUnknown;
  if (io.constant(1) != nullptr) {
    k = onlyInteger(*io.constant(1), "k");
    require(k >= 0 && (size == kUnknown || k <= size), "cannot take the top ", k, " along axis ",
            axis, " of ", result);
  }
  size = k;
  io.setShape(0, result);
  io.setShape(1, result);
}

void ArgReduce::infer(Inference& io) const {
  Shape result = io.shape(0);
  const auto reduced = result.begin() + normalizeAxis(axis, io.rank(0));
  const bool isEmpty = *reduced == 0;
  *reduced = 1;
  require(!isEmpty || elementCount(result) <= 0, "axis ", axis, " of ", io.shape(0), " is empty");
  if (!keepDims) result.erase(reduced);
  io.setShape(0, result);
}

void NonZero::infer(Inference& io) const {
  io.setShape(0, {io.rank(0), elementCount(io.shape(0))});
  io.setShape(1, {1});
}

NonMaxSuppression::Limits NonMaxSuppression::limits(int64_t boxes, const HostTensor& perClass,
                                                    const HostTensor& iouThreshold,
                                                    const HostTensor& scoreThreshold) {
  Limits result;
  if (perClass) {
    result.perClass = std::clamp<int64_t>(onlyInteger(perClass, "the limit per class"), 0, boxes);
  }
  if (iouThreshold) result.iouThreshold = static_cast<float>(iouThreshold.toScalar());
  if (scoreThreshold) result.scoreThreshold = static_cast<float>(scoreThreshold.toScalar());
  return result;
}

void NonMaxSuppression::infer(Inference& io) const {
  const Shape& boxes = io.shape(0);
  const Shape& scores = io.shape(1);
  require(io.type(0) == DType::Float32 && io.type(1) == DType::Float32,
          "expected float32 boxes and scores, found ", io.type(0), " and ", io.type(1));
  require(boxes.size() == 3 && scores.size() == 3 && mayEqual(boxes[0], scores[0]) &&
              mayEqual(boxes[1], scores[2]) && mayEqual(boxes[2], 4),
          "expected boxes [B,N,4] and scores [B,C,N], found ", boxes, " and ", scores);
  if (io.has(5)) {
    require(io.type(5) == DType::Int64 && io.shape(5) == Shape{1},
            "expected one int64 for the number of boxes, found ", io.type(5), " ", io.shape(5));
  }
  int64_t rows = io.has(2) ? kUnknown : 0;
  if (io.constant(2) != nullptr && isKnown(scores)) {
    rows = scores[0] * scores[1] * limits(scores[2], *io.constant(2), {}, {}).perClass;
  }
  io.setShape(0, {rows, 3});
  io.setShape(1, {1});
}

void Unique::infer(Inference& io) const {
  require(io.rank(0) >= 1, "expected at least one axis, found a scalar");
  for (size_t output = 0; output < 3; ++output) io.setShape(output, {io.shape(0)[0]});
  io.setShape(3, {1});
}

int Cumulative::axisOf(int rank, const HostTensor& axis) {
  return normalizeAxis(onlyInteger(axis, "the axis"), rank);
}

void Cumulative::infer(Inference& io) const {
  require(io.type(0) != DType::Bool, "expected numbers, found bool");
  if (io.constant(1) != nullptr) axisOf(io.rank(0), *io.constant(1));
  io.setShape(0, io.shape(0));
}

}  // namespace saker::ops
