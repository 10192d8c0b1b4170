// What the references that do arithmetic share.
#pragma once

#include <limits>

#include "core/host_tensor.hpp"
#include "elementwise/element_loop.hpp"

namespace saker::cpu {

// Calls `visit(T{})` with double, int64_t or uint64_t: the one that holds every value of `type`.
template <class Visit>
void withWideType(DType type, const Visit& visit) {
  if (isFloat(type)) return visit(0.0);
  if (type == DType::UInt64) return visit(uint64_t{});
  visit(int64_t{});
}

template <class T>
constexpr T largestValue() {
  using Limits = std::numeric_limits<T>;
  return Limits::has_infinity ? Limits::infinity() : Limits::max();
}
template <class T>
constexpr T smallestValue() {
  if constexpr (std::is_floating_point_v<T>) return -largestValue<T>();
  return std::numeric_limits<T>::lowest();
}

template <class T>
T largerOrNan(T x, T y) {
  return x > y || x != x ? x : y;  // NOLINT(misc-redundant-expression): true of NaN
}
template <class T>
T smallerOrNan(T x, T y) {
  return x < y || x != x ? x : y;  // NOLINT(misc-redundant-expression): true of NaN
}

// Integers wrap around where they overflow.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
template <class T>
T wrappingSum(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) + static_cast<Wrapping<T>>(y));
}
template <class T>
T wrappingProduct(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) * static_cast<Wrapping<T>>(y));
}

// Converts into an output with as many elements.
inline void store(const HostTensor& result, const HostTensor& output) {
  ElementLoop::copy(Layout::dense(result.type(), output.shape()), output.layout())
      .run(result.data(), output.data());
}

// A negative index counts from the end.
inline int64_t checkedIndex(int64_t index, int64_t size) {
  require(index >= -size && index < size, "expected an index in [", -size, ", ", size, "), found ",
          index);
  return index < 0 ? index + size : index;
}

// A dense tensor seen as three axes.
struct AroundAxis {
  int64_t outer;
  int64_t size;
  int64_t inner;

  // The middle one is the axes [first, end).
  AroundAxis(const Shape& shape, int first, int end)
      : outer(elementCount(shape, 0, first)),
        size(elementCount(shape, first, end)),
        inner(elementCount(shape, end, rankOf(shape))) {}
  AroundAxis(const Shape& shape, int axis) : AroundAxis(shape, axis, axis + 1) {}

  // Of element `k` of one of the outer * inner lines along the middle axis.
  int64_t offsetOf(int64_t line, int64_t k) const {
    return (line / inner * size + k) * inner + line % inner;
  }
};

}  // namespace saker::cpu
