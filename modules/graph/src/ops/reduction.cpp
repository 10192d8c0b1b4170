// Shape rules of the ops that combine elements along axes.
#include "graph/ops/reduction.hpp"

namespace saker::ops {
namespace {

void requireFloat(const Inference& io) {
  require(isFloat(io.type(0)), "expected floating-point data, found ", io.type(0));
}

void requireBroadcastsToData(const Inference& io, size_t input, std::string_view role) {
  const Shape& data = io.shape(0);
  const Shape& shape = io.shape(input);
  require(io.type(input) == io.type(0), "expected a ", role, " of ", io.type(0), ", found ",
          io.type(input));
  bool fits = shape.size() <= data.size();
  for (size_t back = 1; fits && back <= shape.size(); ++back) {
    const int64_t size = shape[shape.size() - back];
    fits = size == 1 || mayEqual(size, data[data.size() - back]);
  }
  require(fits, "expected a ", role, " that broadcasts to ", data, ", found ", shape);
}

}  // namespace

std::vector<bool> Reduce::reducedAxes(int rank, const HostTensor& axes) {
  const bool all = !axes || axes.count() == 0;
  std::vector<bool> reduced(rank, all);
  if (all) return reduced;
  for (const int64_t axis : axes.toInts()) reduced[normalizeAxis(axis, rank)] = true;
  return reduced;
}

void Reduce::infer(Inference& io) const {
  require(io.type(0) != DType::Bool || kind == Kind::Max || kind == Kind::Min,
          "expected numbers to add or multiply, found ", io.type(0));
  require(!io.has(1) || isInteger(io.type(1)), "expected axes that are integers");
  const Shape& data = io.shape(0);
  const int rank = rankOf(data);
  const HostTensor* axes = io.constant(1);
  if (io.has(1) && axes == nullptr && elementCount(io.shape(1)) != 0) {
    const int64_t dropped = keepDims ? 0 : elementCount(io.shape(1));
    if (dropped != kUnknown && dropped <= rank) io.setShape(0, Shape(rank - dropped, kUnknown));
    return;
  }
  const std::vector<bool> reduced = reducedAxes(rank, axes != nullptr ? *axes : HostTensor());
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    if (!reduced[axis] || keepDims) shape.push_back(reduced[axis] ? 1 : data[axis]);
  }
  io.setShape(0, shape);
}

void Softmax::infer(Inference& io) const {
  requireFloat(io);
  normalizeAxis(axis, io.rank(0));
  io.setShape(0, io.shape(0));
}

void LayerNorm::infer(Inference& io) const {
  requireFloat(io);
  normalizeAxis(axis, io.rank(0));
  if (io.has(1)) requireBroadcastsToData(io, 1, "scale");
  if (io.has(2)) requireBroadcastsToData(io, 2, "bias");
  if (io.has(3)) requireBroadcastsToData(io, 3, "residual");
  io.setShape(0, io.shape(0));
  io.setShape(1, io.shape(0));
}

}  // namespace saker::ops
