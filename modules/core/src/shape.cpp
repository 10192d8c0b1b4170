// Arithmetic on shapes.
#include "core/shape.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace saker {

bool isKnown(const Shape& shape) {
  return std::find(shape.begin(), shape.end(), kUnknown) == shape.end();
}

int64_t elementCount(const Shape& shape) { return elementCount(shape, 0, rankOf(shape)); }

int64_t elementCount(const Shape& shape, int firstAxis, int endAxis) {
  require(rankOf(shape) <= limits::kAxes, "a tensor has ", shape.size(), " axes; the limit is ",
          limits::kAxes);
  int64_t count = 1;
  bool empty = false;
  bool unknown = false;
  for (int axis = firstAxis; axis < endAxis; ++axis) {
    const int64_t size = shape[axis];
    empty = empty || size == 0;
    unknown = unknown || size == kUnknown;
    require(size >= kUnknown, "the shape ", shape, " has a negative size");
    if (size <= 0) continue;
    const bool overflows = __builtin_mul_overflow(count, size, &count);
    require(!overflows && count <= limits::kElements, "the shape ", shape,
            " has too many elements; the limit is ", limits::kElements);
  }
  if (empty) return 0;
  return unknown ? kUnknown : count;
}

int normalizeAxis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is outside a tensor of rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape broadcastShapes(const Shape& first, const Shape& second) {
  const bool firstIsLonger = first.size() >= second.size();
  Shape result = firstIsLonger ? first : second;
  const Shape& shorter = firstIsLonger ? second : first;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    const int64_t other = shorter[i];
    if (other == 1) continue;
    require(size == 1 || mayEqual(size, other), "the shapes ", first, " and ", second,
            " do not broadcast");
    if (size == 1 || size == kUnknown) size = other;
  }
  return result;
}

Ints permuted(const Ints& values, const Ints& order) {
  Ints result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[i] = values[order[i]];
  return result;
}

Ints inversePermutation(const Ints& order) {
  Ints inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

Ints identityPermutation(int rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace saker
