// Chooses the tiles of a kernel that stages its input.
#include "convolution/halo_tiles.hpp"

#include <algorithm>
#include <cmath>

namespace saker::kernels::convolution {
namespace {

constexpr int kTileSizes[] = {64, 128, 256, 512};  // in pixels
constexpr int kBlocksThatFill = 4;                 // for each multiprocessor
constexpr size_t kMostTilings = 3;
constexpr double kCostOfStaging = 0.3;  // of a pixel, beside computing one

int inputSpanOf(const ConvolutionAxis& axis, int outputs) {
  return (outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
}

}  // namespace

HaloTiling haloTilingOf(const Geometry& geometry, const HaloWishes& wishes, int images, int rows,
                        int columns) {
  const int perVector = kVectorBytes / geometry.inputBytes();
  HaloTiling tiling{.height = geometry.axes[kHeight],
                    .width = geometry.axes[kWidth],
                    .batch = geometry.batch,
                    .strides = geometry.input,
                    .pixelVectors = geometry.inputChannels / perVector,
                    .images = images,
                    .rows = Divisor(rows),
                    .columns = Divisor(columns),
                    .inputRows = Divisor(inputSpanOf(geometry.axes[kHeight], rows)),
                    .inputColumns = Divisor(inputSpanOf(geometry.axes[kWidth], columns)),
                    .slabVectors = Divisor(wishes.slabVectors),
                    .pitch = wishes.pitch,
                    .slabs = Divisor(wishes.slabs),
                    .tilesAcross = Divisor(divideUp(geometry.axes[kWidth].output, columns)),
                    .tilesDown = Divisor(divideUp(geometry.axes[kHeight].output, rows))};
  tiling.rowVectors = Divisor(int64_t{tiling.inputColumns.value} * wishes.slabVectors);
  tiling.strides.image /= perVector;
  for (int& stride : tiling.strides.axes) stride /= perVector;
  tiling.blocks = divideUp(geometry.batch, images) * tiling.tilesDown.value *
                  tiling.tilesAcross.value * wishes.slabs;
  return tiling;
}

std::string HaloTiling::name() const {
  using std::to_string;
  return to_string(images) + "x" + to_string(rows.value) + "x" + to_string(columns.value);
}

std::vector<HaloTiling> haloTilings(const Gpu& gpu, const Geometry& geometry,
                                    const HaloWishes& wishes) {
  constexpr int kLongestSide = 64;
  constexpr int kMostReach = 128;
  const ConvolutionAxis& height = geometry.axes[kHeight];
  const ConvolutionAxis& width = geometry.axes[kWidth];
  if (std::max(inputSpanOf(height, 2), inputSpanOf(width, 2)) > kMostReach) return {};
  const auto rounded = [](int value, int unit) { return divideUp(value, unit) * unit; };
  std::vector<HaloTiling> tilings;
  for (const int size : kTileSizes) {
    // Two blocks at least share a multiprocessor, so that one computes while the other loads.
    const int mostBytes =
        gpu.sharedBytesPerBlock / (tilings.empty() ? 1 : 2) - wishes.otherSharedBytes;
    std::optional<HaloTiling> best;
    double least = 0;
    const int widest = rounded(std::min(width.output, kLongestSide), wishes.columnUnit);
    for (int columns = wishes.columnUnit; columns <= widest; columns += wishes.columnUnit) {
      const int mostRows = size / columns / wishes.rowUnit * wishes.rowUnit;
      if (mostRows == 0) break;
      const int rows =
          rounded(divideUp(height.output, divideUp(height.output, mostRows)), wishes.rowUnit);
      const int images = std::clamp(size / (rows * columns), 1, geometry.batch);
      const HaloTiling tiling = haloTilingOf(geometry, wishes, images, rows, columns);
      const double cost =
          tiling.blocks * (rounded(tiling.pixels(), wishes.pixelUnit) + wishes.pixelUnit +
                           kCostOfStaging * tiling.inputPixels());
      if (int64_t{tiling.inputPixels()} * tiling.pitch > mostBytes || (best && cost > least))
        continue;
      best = tiling;
      least = cost;
    }
    if (best && (tilings.empty() || best->pixels() > tilings.back().pixels()))
      tilings.push_back(*best);
  }
  std::ranges::stable_sort(tilings, {}, [&](const HaloTiling& tiling) {
    return std::abs(std::log(1.0 * tiling.blocks / (kBlocksThatFill * gpu.multiprocessors)));
  });
  tilings.resize(std::min(tilings.size(), kMostTilings));
  return tilings;
}

}  // namespace saker::kernels::convolution
