// Stride arithmetic.
#include "core/layout.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/error.hpp"

namespace saker {
namespace {

// The axes of a size other than 1, from the largest stride to the smallest.
Ints longAxesByStride(const Layout& layout) {
  Ints axes;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] != 1) axes.push_back(axis);
  }
  std::stable_sort(axes.begin(), axes.end(), [&](int64_t a, int64_t b) {
    return std::abs(layout.strides[a]) > std::abs(layout.strides[b]);
  });
  return axes;
}

}  // namespace

Layout Layout::packed(DType type, const Shape& shape, const Ints& order) {
  Layout layout{type, shape, Ints(shape.size())};
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    layout.strides[*axis] = stride;
    stride *= std::max<int64_t>(shape[*axis], 1);
  }
  return layout;
}

Layout Layout::dense(DType type, const Shape& shape) {
  return packed(type, shape, identityPermutation(rankOf(shape)));
}

Ints channelsLastOrder(int rank) {
  Ints order = identityPermutation(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Layout Layout::channelsLast(DType type, const Shape& shape) {
  return packed(type, shape, channelsLastOrder(rankOf(shape)));
}

// Axes of size 1 keep their places, as their strides mean nothing.
Ints Layout::order() const {
  const Ints sorted = longAxesByStride(*this);
  Ints result = identityPermutation(rank());
  auto next = sorted.begin();
  for (int64_t& axis : result) {
    if (shape[axis] != 1) axis = *next++;
  }
  return result;
}

bool Layout::samePlaces(const Layout& other) const {
  if (shape != other.shape) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) return count() == 0;
  }
  return true;
}

bool Layout::isDense() const { return samePlaces(dense(type, shape)); }

bool Layout::isPackedChannelsLast() const { return samePlaces(channelsLast(type, shape)); }

bool Layout::isPacked() const { return samePlaces(packed(type, shape, order())); }

bool Layout::isNested() const {
  const Ints axes = order();
  int64_t span = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (shape[*axis] > 1 && std::abs(strides[*axis]) < span) return count() == 0;
    span += (shape[*axis] - 1) * std::abs(strides[*axis]);
  }
  return true;
}

Layout Layout::transposed(const Ints& permutation) const {
  return {type, permuted(shape, permutation), permuted(strides, permutation)};
}

Layout Layout::broadcastTo(const Shape& target) const {
  const int added = rankOf(target) - rank();
  require(added >= 0, "the shape ", shape, " does not broadcast to ", target);
  Layout result{type, target, Ints(target.size(), 0)};
  for (int axis = 0; axis < rank(); ++axis) {
    const bool same = shape[axis] == target[added + axis];
    require(same || shape[axis] == 1, "the shape ", shape, " does not broadcast to ", target);
    if (same) result.strides[added + axis] = strides[axis];
  }
  return result;
}

// Walks both shapes from the fastest axis. A run of source axes that lie as one can be cut
// anywhere.
std::optional<Layout> Layout::reshaped(const Shape& target) const {
  require(elementCount(target) == count(), "cannot reshape ", shape, " to ", target);
  if (count() <= 1) return dense(type, target);
  Layout result{type, target, Ints(target.size())};
  int source = rank();
  int64_t left = 1;  // elements of the current run that no target axis has taken yet
  int64_t stride = 1;
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    while (left % target[axis] != 0) {
      --source;
      if (shape[source] == 1) continue;
      if (left == 1) stride = strides[source];
      if (strides[source] != stride * left) return std::nullopt;
      left *= shape[source];
    }
    result.strides[axis] = stride;
    stride *= target[axis];
    left /= target[axis];
  }
  return result;
}

void coalesce(std::span<Layout> layouts) {
  const Layout first = layouts.front();
  Shape shape;
  Ints kept;  // the fastest source axis of each merged one
  for (const int64_t axis : longAxesByStride(first)) {
    const int64_t size = first.shape[axis];
    const auto continues = [&](const Layout& layout) {
      return layout.strides[kept.back()] == layout.strides[axis] * size;
    };
    if (!kept.empty() && std::all_of(layouts.begin(), layouts.end(), continues)) {
      shape.back() *= size;
      kept.back() = axis;
    } else {
      shape.push_back(size);
      kept.push_back(axis);
    }
  }
  for (Layout& layout : layouts) {
    layout.strides = kept.empty() ? Ints{1} : permuted(layout.strides, kept);
    layout.shape = kept.empty() ? Shape{1} : shape;
  }
}

}  // namespace saker
