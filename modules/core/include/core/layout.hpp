// How a tensor's elements lie in memory.
#pragma once

#include <optional>
#include <span>

#include "core/dtype.hpp"
#include "core/shape.hpp"

namespace saker {

// The axes of [N,C,...] from the slowest to the fastest, where that is C.
Ints channelsLastOrder(int rank);

struct Layout {
  DType type = DType::Float32;  // as stored
  Shape shape;
  Ints strides;  // in elements; 0 repeats and a negative one reverses. Any value for a size of 1.

  static Layout dense(DType type, const Shape& shape);
  static Layout channelsLast(DType type, const Shape& shape);
  // No gaps, with the axes in `order` from the slowest to the fastest.
  static Layout packed(DType type, const Shape& shape, const Ints& order);

  int rank() const { return rankOf(shape); }
  int64_t count() const { return elementCount(shape); }
  size_t packedBytes() const { return static_cast<size_t>(count()) * sizeOf(type); }

  // The axes from the slowest to the fastest.
  Ints order() const;
  // Whether both put every element at the same offset. Types are not compared.
  bool samePlaces(const Layout& other) const;
  bool isDense() const;
  bool isPackedChannelsLast() const;
  bool isPacked() const;  // in some order
  // Whether each axis steps over all the faster ones, so that no two elements share a place.
  bool isNested() const;

  Layout transposed(const Ints& permutation) const;
  Layout broadcastTo(const Shape& target) const;
  // The same elements in another shape, unless that needs a copy.
  std::optional<Layout> reshaped(const Shape& target) const;

  bool operator==(const Layout&) const = default;
};

// Rewrites layouts of one shape for a loop over all their elements: axes are sorted by the first
// layout's order, those of size 1 dropped, and neighbours merged where every layout allows it. At
// least one axis is left.
void coalesce(std::span<Layout> layouts);

// Copies on the host between layouts of one shape, converting as castValue does.
void copyElements(const void* source, const Layout& from, void* destination, const Layout& to);

}  // namespace saker
