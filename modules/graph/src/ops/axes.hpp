// Lists of axes.
#pragma once

#include "core/error.hpp"

namespace saker {

// Whether each axis is listed. Fails on one that is outside the rank or listed twice.
inline std::vector<bool> markAxes(const Ints& axes, int rank) {
  std::vector<bool> listed(rank);
  for (const int64_t axis : axes) {
    const int index = normalizeAxis(axis, rank);
    require(!listed[index], "axis ", axis, " is listed twice");
    listed[index] = true;
  }
  return listed;
}

}  // namespace saker
