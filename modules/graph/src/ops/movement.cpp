// Shape rules of the ops that move elements.
#include "graph/ops/movement.hpp"

#include <algorithm>
#include <cmath>

#include "ops/axes.hpp"

namespace saker::ops {

void Concat::infer(Inference& io) const {
  Shape result = io.shape(0);
  const int joined = normalizeAxis(axis, io.rank(0));
  for (size_t i = 1; i < io.inputCount(); ++i) {
    const Shape& part = io.shape(i);
    require(io.type(i) == io.type(0), "cannot join ", io.type(0), " and ", io.type(i));
    bool fits = part.size() == result.size();
    for (int d = 0; fits && d < rankOf(result); ++d) {
      if (d == joined) {
        result[d] = result[d] == kUnknown || part[d] == kUnknown ? kUnknown : result[d] + part[d];
      } else {
        fits = mayEqual(result[d], part[d]);
        result[d] = std::max(result[d], part[d]);
      }
    }
    require(fits, "cannot join the shapes ", io.shape(0), " and ", part, " on axis ", axis);
    elementCount(result);
  }
  io.setShape(0, std::move(result));
}

Pad::Amounts Pad::amounts(int rank, const HostTensor& pads, const HostTensor& axes) {
  const Ints given = pads.toInts();
  const Ints listed = axes ? axes.toInts() : identityPermutation(rank);
  require(given.size() == 2 * listed.size(), "expected ", 2 * listed.size(), " pads, found ",
          given.size());
  for (const int64_t pad : given) {
    require(pad >= -INT32_MAX && pad <= INT32_MAX, "a pad of ", pad, " is too large");
  }
  markAxes(listed, rank);
  Amounts result{Ints(rank, 0), Ints(rank, 0)};
  for (size_t i = 0; i < listed.size(); ++i) {
    const int axis = normalizeAxis(listed[i], rank);
    result.begin[axis] = given[i];
    result.end[axis] = given[listed.size() + i];
  }
  return result;
}

void Pad::infer(Inference& io) const {
  if (io.has(2)) {
    require(mayEqual(elementCount(io.shape(2)), 1), "expected one value to pad with, found ",
            io.shape(2));
  }
  Shape result = io.shape(0);
  if (io.constant(1) == nullptr || (io.has(3) && io.constant(3) == nullptr)) {
    io.setShape(0, Shape(result.size(), kUnknown));
    return;
  }
  const Amounts pads =
      amounts(io.rank(0), *io.constant(1), io.has(3) ? *io.constant(3) : HostTensor());
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == kUnknown) continue;
    const int64_t kept = result[axis] + std::min<int64_t>(pads.begin[axis], 0) +
                         std::min<int64_t>(pads.end[axis], 0);
    result[axis] += pads.begin[axis] + pads.end[axis];
    require(result[axis] >= 0, "the pads crop more than axis ", axis, " of ", io.shape(0), " has");
    require(mode == Mode::Constant || kept > 0 || result[axis] == 0, "axis ", axis, " of ",
            io.shape(0), " has no element to pad with");
  }
  io.setShape(0, std::move(result));
}

void Gather::infer(Inference& io) const {
  require(io.type(1) == DType::Int32 || io.type(1) == DType::Int64,
          "expected int32 or int64 indices, found ", io.type(1));
  Shape result = io.shape(0);
  const int at = normalizeAxis(axis, io.rank(0));
  const int64_t size = result[at];
  if (const HostTensor* indices = io.constant(1); indices != nullptr && size != kUnknown) {
    for (const int64_t index : indices->toInts()) {
      require(index >= -size && index < size, "index ", index, " is outside axis ", at, " of ",
              result);
    }
  }
  require(size != 0 || elementCount(io.shape(1)) <= 0, "cannot gather from the empty ", result);
  result.insert(result.erase(result.begin() + at), io.shape(1).begin(), io.shape(1).end());
  io.setShape(0, std::move(result));
}

Ints ShapeOf::select(const Shape& shape) const {
  const int64_t rank = rankOf(shape);
  const auto place = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return {shape.begin() + place(start), shape.begin() + std::max(place(start), place(end))};
}

void ShapeOf::infer(Inference& io) const { io.setShape(0, {rankOf(select(io.shape(0)))}); }

void Range::infer(Inference& io) const {
  require(io.type(1) == io.type(0) && io.type(2) == io.type(0), "a range's bounds differ in type");
  int64_t count = kUnknown;
  if (io.constant(0) != nullptr && io.constant(1) != nullptr && io.constant(2) != nullptr) {
    const double step = io.constant(2)->toScalar();
    require(step != 0, "a range's step is 0");
    const double steps =
        std::ceil((io.constant(1)->toScalar() - io.constant(0)->toScalar()) / step);
    require(steps < 0x1p53, "a range has too many elements");
    count = static_cast<int64_t>(std::max(steps, 0.0));
  }
  io.setShape(0, {count});
}

void Copy::infer(Inference& io) const {
  for (size_t i = 0; i < io.inputCount(); ++i) io.setShape(i, io.shape(i));
}

void Transfer::infer(Inference& io) const { io.setShape(0, io.shape(0)); }

}  // namespace saker::ops
