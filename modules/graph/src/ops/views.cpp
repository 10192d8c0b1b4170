// Shape rules and stride arithmetic of the view ops.
#include "graph/ops/views.hpp"

#include <algorithm>
#include <numeric>

#include "ops/axes.hpp"

namespace saker {
namespace ops {
namespace {

// The length of a parameter that is a list, or kUnknown.
int64_t lengthOf(const Inference& io, size_t input) {
  require(io.rank(input) <= 1 && isInteger(io.type(input)), "expected a list of integers, found ",
          io.type(input), " of shape ", io.shape(input));
  constexpr int64_t kLongest = 1 << 16;
  const int64_t length = elementCount(io.shape(input));
  require(length <= kLongest, "a list of ", length, " sizes or axes is too long");
  return length;
}

Slice::Range rangeOf(int64_t size, int64_t start, int64_t end, int64_t step) {
  require(step != 0, "a slice's step is 0");
  if (size == kUnknown) return {0, step, kUnknown};
  if (size == 0) return {0, 1, 0};
  step = std::clamp(step, -size, size);
  const auto place = [&](int64_t index, int64_t least) {
    return std::clamp(index < 0 ? index + size : index, least, step > 0 ? size : size - 1);
  };
  start = place(start, 0);
  end = place(end, step > 0 ? 0 : -1);
  const int64_t span = step > 0 ? end - start : start - end;
  if (span <= 0) return {0, 1, 0};
  return {start, step, ceilDiv(span, std::abs(step))};
}

}  // namespace

void Reshape::infer(Inference& io) const {
  const int64_t rank = lengthOf(io, 1);
  if (io.constant(1) == nullptr) {
    if (rank != kUnknown) io.setShape(0, Shape(rank, kUnknown));
    return;
  }
  const Shape& data = io.shape(0);
  const Ints wanted = io.constant(1)->toInts();
  const auto refuse = [&] { fail("cannot reshape ", data, " to ", wanted); };
  // Copied sizes are left out of both counts, so that an unknown batch does not hide the rest.
  Shape result = wanted;
  Shape from = data;
  Shape to = wanted;
  std::optional<size_t> rest;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (wanted[axis] == 0 && !allowZero) {
      if (axis >= data.size()) refuse();
      result[axis] = data[axis];
      from[axis] = to[axis] = 1;
    } else if (wanted[axis] < 0) {
      if (wanted[axis] != -1 || rest) refuse();
      rest = axis;
      to[axis] = 1;
    }
  }
  const int64_t count = elementCount(from);
  const int64_t taken = elementCount(to);
  if (count != kUnknown && rest) {
    if (taken == 0) refuse();
    result[*rest] = count / taken;
  }
  if (isKnown(data) && elementCount(result) != elementCount(data)) refuse();
  io.setShape(0, std::move(result));
}

void Flatten::infer(Inference& io) const {
  const int rank = io.rank(0);
  const int cut = axis == rank ? rank : normalizeAxis(axis, rank);
  io.setShape(0, {elementCount(io.shape(0), 0, cut), elementCount(io.shape(0), cut, rank)});
}

void Squeeze::infer(Inference& io) const {
  const Shape& data = io.shape(0);
  const int64_t listed = io.has(1) ? lengthOf(io, 1) : 0;
  if (listed != 0 && io.constant(1) == nullptr) {
    if (listed == kUnknown || listed > io.rank(0)) return;
    io.setShape(0, Shape(data.size() - listed, kUnknown));
    return;
  }
  if (listed == 0 && !isKnown(data)) return;
  const auto chosen = markAxes(listed == 0 ? Ints() : io.constant(1)->toInts(), io.rank(0));
  Shape result;
  for (size_t axis = 0; axis < data.size(); ++axis) {
    require(!chosen[axis] || mayEqual(data[axis], 1), "cannot squeeze axis ", axis, " of ", data);
    if (listed == 0 ? data[axis] != 1 : !chosen[axis]) result.push_back(data[axis]);
  }
  io.setShape(0, std::move(result));
}

void Unsqueeze::infer(Inference& io) const {
  const int64_t added = lengthOf(io, 1);
  if (added == kUnknown) return;
  Shape result(io.rank(0) + added, kUnknown);
  if (const HostTensor* axes = io.constant(1)) {
    const std::vector<bool> isNew = markAxes(axes->toInts(), rankOf(result));
    auto next = io.shape(0).begin();
    for (size_t axis = 0; axis < result.size(); ++axis) result[axis] = isNew[axis] ? 1 : *next++;
  }
  io.setShape(0, std::move(result));
}

Ints Transpose::permutationFor(int rank) const {
  if (permutation.empty()) {
    const Ints forward = identityPermutation(rank);
    return {forward.rbegin(), forward.rend()};
  }
  require(rankOf(permutation) == rank, "the permutation ", permutation,
          " does not fit a tensor of rank ", rank);
  markAxes(permutation, rank);
  Ints result = permutation;
  for (int64_t& axis : result) axis = normalizeAxis(axis, rank);
  return result;
}

void Transpose::infer(Inference& io) const {
  io.setShape(0, permuted(io.shape(0), permutationFor(io.rank(0))));
}

std::vector<Slice::Range> Slice::ranges(const Inference& io) {
  const Ints starts = io.constant(1)->toInts();
  const Ints ends = io.constant(2)->toInts();
  const Ints axes = io.has(3) ? io.constant(3)->toInts() : identityPermutation(rankOf(starts));
  const Ints steps = io.has(4) ? io.constant(4)->toInts() : Ints(starts.size(), 1);
  require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "a slice's starts, ends, axes and steps differ in number");
  markAxes(axes, io.rank(0));
  std::vector<Range> result;
  for (const int64_t size : io.shape(0)) result.push_back({0, 1, size});
  for (size_t i = 0; i < starts.size(); ++i) {
    Range& range = result[normalizeAxis(axes[i], io.rank(0))];
    range = rangeOf(range.size, starts[i], ends[i], steps[i]);
  }
  return result;
}

void Slice::infer(Inference& io) const {
  bool settled = true;
  for (size_t i = 1; i < io.inputCount(); ++i) {
    if (!io.has(i)) continue;
    lengthOf(io, i);
    settled = settled && io.constant(i) != nullptr;
  }
  Shape result;
  if (settled) {
    for (const Range& range : ranges(io)) result.push_back(range.size);
  } else if (const HostTensor* axes = io.constant(3)) {
    result = io.shape(0);
    for (const int64_t axis : axes->toInts()) result[normalizeAxis(axis, io.rank(0))] = kUnknown;
  } else {
    result.assign(io.rank(0), kUnknown);
  }
  io.setShape(0, std::move(result));
}

void Expand::infer(Inference& io) const {
  const int64_t rank = lengthOf(io, 1);
  if (rank == kUnknown) return;
  Shape wanted(rank, kUnknown);
  if (const HostTensor* sizes = io.constant(1)) {
    wanted = sizes->toInts();
    for (const int64_t size : wanted) require(size >= 0, "cannot expand to a size of ", size);
  }
  io.setShape(0, broadcastShapes(io.shape(0), wanted));
}

void Split::infer(Inference& io) const {
  Shape shape = io.shape(0);
  const int cut = normalizeAxis(axis, io.rank(0));
  const int64_t whole = shape[cut];
  const auto parts = static_cast<int64_t>(io.outputCount());
  require(parts > 0, "a split needs an output");
  Ints sizes(parts, kUnknown);
  if (io.has(1) && lengthOf(io, 1) != 0) {
    if (const HostTensor* given = io.constant(1)) {
      sizes = given->toInts();
      require(std::ssize(sizes) == parts, "found ", sizes.size(), " sizes for ", parts, " parts");
      for (const int64_t size : sizes)
        require(size >= 0 && size <= INT32_MAX, "a part has size ", size);
      require(mayEqual(std::accumulate(sizes.begin(), sizes.end(), int64_t{0}), whole),
              "the parts ", sizes, " do not add up to axis ", cut, " of ", shape);
    }
  } else if (whole != kUnknown) {
    const int64_t each = ceilDiv(whole, parts);
    for (int64_t i = 0; i < parts; ++i) sizes[i] = std::clamp<int64_t>(whole - i * each, 0, each);
  }
  for (int64_t i = 0; i < parts; ++i) {
    shape[cut] = sizes[i];
    io.setShape(i, shape);
  }
}

}  // namespace ops

bool isReshapeOp(const Op& op) {
  return op.is<ops::Reshape>() || op.is<ops::Flatten>() || op.is<ops::Squeeze>() ||
         op.is<ops::Unsqueeze>();
}

bool isViewOp(const Op& op) {
  return isReshapeOp(op) || op.is<ops::Transpose>() || op.is<ops::Slice>() ||
         op.is<ops::Expand>() || op.is<ops::Split>();
}

std::optional<std::vector<SubView>> viewsOf(const Op& op, const Layout& data, const Inference& io,
                                            const std::vector<Shape>& outputs) {
  std::vector<SubView> views;
  if (isReshapeOp(op)) {
    std::optional<Layout> reshaped = data.reshaped(outputs[0]);
    if (!reshaped) return std::nullopt;
    views.push_back({std::move(*reshaped)});
  } else if (const auto* transpose = op.as<ops::Transpose>()) {
    views.push_back({data.transposed(transpose->permutationFor(data.rank()))});
  } else if (op.is<ops::Expand>()) {
    views.push_back({data.broadcastTo(outputs[0])});
  } else if (op.is<ops::Slice>()) {
    SubView& view = views.emplace_back(SubView{{data.type, outputs[0], data.strides}});
    const std::vector<ops::Slice::Range> ranges = ops::Slice::ranges(io);
    for (int axis = 0; axis < data.rank(); ++axis) {
      view.offset += ranges[axis].start * data.strides[axis];
      view.layout.strides[axis] *= ranges[axis].step;
    }
  } else {
    const int axis = normalizeAxis(op.get<ops::Split>().axis, data.rank());
    int64_t start = 0;
    for (const Shape& part : outputs) {
      views.push_back({{data.type, part, data.strides}, start * data.strides[axis]});
      start += part[axis];
    }
  }
  for (SubView& view : views) {
    if (view.layout.count() == 0) view.offset = 0;
  }
  return views;
}

}  // namespace saker
