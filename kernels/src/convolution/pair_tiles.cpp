// How the kernels of layer pairs cut the second layer's output into tiles.
#include "convolution/pair_tiles.hpp"

#include <map>

namespace saker::kernels::convolution {
namespace {

constexpr int kLongestTileSide = 32;

// For each number of tiles, the shortest side that gives it.
std::vector<int> evenSides(int size) {
  std::vector<int> sides;
  for (int side = 1; side <= std::min(size, kLongestTileSide); ++side) {
    if (divideUp(size, divideUp(size, side)) == side) sides.push_back(side);
  }
  return sides;
}

}  // namespace

PairTiling::PairTiling(const Geometry& second, int rows, int columns)
    : tile(rows, columns),
      span(reachOf(second.axes[kHeight], rows), reachOf(second.axes[kWidth], columns)),
      tilesAcross(divideUp(second.axes[kWidth].output, columns)),
      tilesDown(divideUp(second.axes[kHeight].output, rows)),
      tiles(second.batch * static_cast<int>(tilesDown.value * tilesAcross.value)) {
  std::ranges::copy(second.axes, axes);
}

std::string PairTiling::name() const {
  return std::to_string(tile.height) + "x" + std::to_string(tile.width.value);
}

std::vector<PairTiling> bestTilings(
    const Geometry& second, size_t most,
    const std::function<std::optional<double>(const PairTiling&)>& estimate) {
  // A tile and its transpose cost alike. The wider one comes first, and is the one kept.
  std::map<double, PairTiling> byCycles;
  for (const int rows : evenSides(second.axes[kHeight].output)) {
    for (const int columns : evenSides(second.axes[kWidth].output)) {
      const PairTiling tiling(second, rows, columns);
      if (const std::optional<double> cycles = estimate(tiling)) byCycles.emplace(*cycles, tiling);
    }
  }
  std::vector<PairTiling> best;
  for (const auto& [cycles, tiling] : byCycles) {
    if (best.size() < most) best.push_back(tiling);
  }
  return best;
}

}  // namespace saker::kernels::convolution
