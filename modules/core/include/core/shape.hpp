// Logical shapes, and arithmetic on sizes that may not be known yet.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace saker {

using Ints = std::vector<int64_t>;
using Shape = Ints;

// A size that is not known until the inputs' shapes are, or until the run.
inline constexpr int64_t kUnknown = -1;

bool isKnown(const Shape& shape);
inline int rankOf(const Shape& shape) { return static_cast<int>(shape.size()); }

// The product of the sizes, or kUnknown. Fails where it overflows.
int64_t elementCount(const Shape& shape);
int64_t elementCount(const Shape& shape, int firstAxis, int endAxis);

// Turns a negative axis into its positive twin. Fails outside [-rank, rank).
int normalizeAxis(int64_t axis, int rank);

// NumPy's broadcasting. Fails, naming both shapes, where they disagree.
Shape broadcastShapes(const Shape& first, const Shape& second);

// Whether two sizes can be the same once both are known.
constexpr bool mayEqual(int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; }

// result[i] = values[order[i]].
Ints permuted(const Ints& values, const Ints& order);
Ints inversePermutation(const Ints& order);
Ints identityPermutation(int rank);

constexpr int64_t ceilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t roundUp(int64_t value, int64_t multiple) {
  return ceilDiv(value, multiple) * multiple;
}

}  // namespace saker
