// Places blocks in one arena, the largest first.
#include "compile/packing.hpp"

#include <algorithm>
#include <numeric>

namespace saker {

Packing packLargestFirst(std::span<const size_t> sizes,
                         const std::function<bool(size_t, size_t)>& mayOverlap) {
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t block) { return sizes[block]; });
  Packing packing{std::vector<size_t>(sizes.size())};
  const auto offsetOf = [&](size_t block) { return packing.offsets[block]; };
  std::vector<size_t> placed;  // by offset
  for (const size_t block : order) {
    size_t offset = 0;
    for (const size_t other : placed) {
      if (offsetOf(other) >= offset + sizes[block]) break;
      const size_t end = offsetOf(other) + sizes[other];
      if (end > offset && !mayOverlap(block, other)) offset = end;
    }
    packing.offsets[block] = offset;
    packing.bytes = std::max(packing.bytes, offset + sizes[block]);
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offsetOf), block);
  }
  return packing;
}

}  // namespace saker
