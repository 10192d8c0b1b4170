// Places blocks in one arena, where those that are never needed together may overlap.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace saker {

struct Packing {
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

// From the largest on, each block takes the lowest offset that is free. The time grows with the
// square of their number.
Packing packLargestFirst(std::span<const size_t> sizes,
                         const std::function<bool(size_t, size_t)>& mayOverlap);

}  // namespace saker
