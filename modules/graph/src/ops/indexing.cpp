// Shape rules of the gathers and scatters.
#include "graph/ops/indexing.hpp"

#include <algorithm>

namespace saker::ops {
namespace {

void checkIndexType(const Inference& io) {
  require(io.type(1) == DType::Int32 || io.type(1) == DType::Int64,
          "expected int32 or int64 indices, found ", io.type(1));
}

void checkElementIndices(const Inference& io, int64_t axis) {
  checkIndexType(io);
  const Shape& data = io.shape(0);
  const Shape& indices = io.shape(1);
  const int indexed = normalizeAxis(axis, io.rank(0));
  bool fits = data.size() == indices.size();
  for (int d = 0; fits && d < io.rank(0); ++d) {
    fits = d == indexed || data[d] == kUnknown || indices[d] <= data[d];
  }
  require(fits, "indices of shape ", indices, " do not fit data of shape ", data);
  require(data[indexed] != 0 || elementCount(indices) <= 0, "cannot index the empty ", data);
}

// The shape of all the slices that tuples of indices pick; absent while the tuples' length is.
std::optional<Shape> shapeOfSlices(const Inference& io, int64_t batchAxes) {
  checkIndexType(io);
  const Shape& data = io.shape(0);
  const Shape& indices = io.shape(1);
  require(batchAxes >= 0 && batchAxes < std::min(io.rank(0), io.rank(1)), "data of shape ", data,
          " and indices of shape ", indices, " need more than ", batchAxes, " axes");
  require(std::equal(data.begin(), data.begin() + batchAxes, indices.begin(), mayEqual),
          "data of shape ", data, " and indices of shape ", indices, " differ in their batch axes");
  if (indices.back() == kUnknown) return std::nullopt;
  require(indices.back() <= io.rank(0) - batchAxes, "indices of shape ", indices,
          " name more axes than data of shape ", data, " has");

  const auto rest = data.begin() + batchAxes + indices.back();
  Shape result(indices.begin(), indices.end() - 1);
  result.insert(result.end(), rest, data.end());
  require(std::find(data.begin(), rest, 0) == rest || elementCount(result) <= 0,
          "cannot index the empty ", data);
  return result;
}

void checkUpdates(const Inference& io, const Shape& expected) {
  require(io.type(2) == io.type(0), "expected updates of ", io.type(0), ", found ", io.type(2));
  require(std::ranges::equal(io.shape(2), expected, mayEqual), "expected updates of shape ",
          expected, ", found ", io.shape(2));
}

}  // namespace

void GatherElements::infer(Inference& io) const {
  checkElementIndices(io, axis);
  io.setShape(0, io.shape(1));
}

void GatherND::infer(Inference& io) const {
  if (const auto slices = shapeOfSlices(io, batchAxes)) io.setShape(0, *slices);
}

void ScatterElements::infer(Inference& io) const {
  checkElementIndices(io, axis);
  checkUpdates(io, io.shape(1));
  io.setShape(0, io.shape(0));
}

void ScatterND::infer(Inference& io) const {
  if (const auto slices = shapeOfSlices(io, 0)) checkUpdates(io, *slices);
  io.setShape(0, io.shape(0));
}

}  // namespace saker::ops
