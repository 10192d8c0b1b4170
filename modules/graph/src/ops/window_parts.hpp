// What forward and transposed windows share.
#pragma once

#include "graph/ops/window.hpp"

namespace saker {

// Checks the lists and fills in their defaults. The output sizes are left unknown.
WindowGeometry filledWindow(const Window& window, const Shape& input, const Shape& kernel);

// How many positions the dilated kernel spans.
inline int64_t reachOf(const WindowGeometry& g, size_t axis) {
  return (g.kernel[axis] - 1) * g.dilations[axis] + 1;
}

inline void splitPadding(WindowGeometry& g, size_t axis, int64_t total, bool oddOneAtEnd) {
  const int64_t smaller = total >> 1;  // rounds down for a negative total too
  g.padsBegin[axis] = oddOneAtEnd ? smaller : total - smaller;
  g.padsEnd[axis] = total - g.padsBegin[axis];
}

}  // namespace saker
