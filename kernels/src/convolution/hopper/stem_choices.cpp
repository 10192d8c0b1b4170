// Lists the tilings of a pooled stem, and lays its window out for the kernel.
#include "convolution/families.hpp"
#include "convolution/hopper/pooled_stem.hpp"

namespace saker::kernels::convolution {
namespace stem {
namespace {

constexpr int kReservedSharedBytes = 1024;  // by the driver, for each block
constexpr int kMostStride = 8;

// Cuts a window into runs of `steps` words. The last of a line moves back to end with the line, and
// has zero weights where it overlaps the one before.
struct Runs {
  const Geometry& geometry;
  int steps;

  int pixelHalves() const {
    return geometry.inputChannels + geometry.inputChannels * geometry.axes[kWidth].stride % 2;
  }
  int lines() const { return geometry.axes[kHeight].taps; }
  int lineWords() const { return divideUp(int64_t{geometry.axes[kWidth].taps} * pixelHalves(), 2); }
  int count() const { return lines() * divideUp(lineWords(), steps); }
  int lineOf(int run) const { return run % lines(); }
  int firstOwnWordOf(int run) const { return run / lines() * steps; }
  int firstWordOf(int run) const {
    return std::min(firstOwnWordOf(run), std::max(lineWords() - steps, 0));
  }

  ProductOrder order(int filterChannels) const {
    Geometry filter = geometry;
    filter.inputChannels = filterChannels;
    filter.inputType = ElementType::Float16;
    const int across = geometry.axes[kWidth].taps;
    ProductOrder order("runs of " + std::to_string(steps) + " for " +
                           std::to_string(geometry.inputChannels) + " in " +
                           std::to_string(pixelHalves()),
                       filter);
    for (int i = 0; i < steps * kRuns * 2; ++i) {
      const int step = i / (2 * kRuns);
      const int run = i / 2 % kRuns;
      const int word = firstWordOf(run) + step;
      const int x = (2 * word + i % 2) / pixelHalves();
      const int channel = (2 * word + i % 2) % pixelHalves();
      const bool exists = run < count() && word >= firstOwnWordOf(run) && x < across &&
                          channel < geometry.inputChannels;
      order.add(filter, exists ? lineOf(run) * across + x : filter.taps(), channel);
    }
    return order;
  }
};

// Nothing for a tile that is too wide.
std::optional<Arguments> argumentsOf(const Runs& runs, const PairTiling& tiling) {
  const Geometry& geometry = runs.geometry;
  Arguments arguments;
  std::copy_n(geometry.axes, kAxes, arguments.axes);
  arguments.steps = runs.steps;
  arguments.inputType = geometry.inputType;
  arguments.tiling = tiling;
  arguments.pixelHalves = runs.pixelHalves();
  const int readPixels =
      divideUp(int64_t{2} * std::max(runs.lineWords(), runs.steps), runs.pixelHalves());
  const int width =
      (static_cast<int>(tiling.span.width.value) - 1) * geometry.axes[kWidth].stride + readPixels;
  arguments.patch = Rectangle(reachOf(geometry.axes[kHeight], tiling.span.height), width);
  // With 8 more than a multiple of 16, four lines of eight windows meet all 32 banks.
  arguments.patchPitch =
      divideUp(divideUp(int64_t{width} * runs.pixelHalves(), 2) - 8, 16) * 16 + 8;
  if (width > kThreads || tiling.tile.width.value > kPooledAtOnce) return std::nullopt;
  arguments.loading = Strips(arguments.patch, kThreads);
  arguments.pooling = Strips(tiling.tile, kPooledAtOnce);
  for (int i = 0; i < kRuns; ++i) {
    const int run = std::min(i, runs.count() - 1);
    arguments.runOffsets[i] = runs.lineOf(run) * arguments.patchPitch + runs.firstWordOf(run);
  }
  arguments.stepVectors =
      paddedColumns(geometry.outputChannels, kVectorChannels) * kStepBytes / kVectorBytes;
  arguments.channels = geometry.inputChannels;
  arguments.strides = geometry.input;
  return arguments;
}

// Rough cycles of the busiest multiprocessor. The other block hides much of what is not products.
std::optional<double> estimateCycles(const Gpu& gpu, const Runs& runs, const PairTiling& tiling) {
  const std::optional<Arguments> arguments = argumentsOf(runs, tiling);
  const int room = gpu.sharedBytesPerBlock / kBlocksPerMultiprocessor - kReservedSharedBytes;
  if (!arguments || arguments->sharedBytes() > room) return std::nullopt;
  const int64_t tiles = int64_t{tiling.tiles} * divideUp(runs.geometry.outputChannels, kColumns);
  const int turns = divideUp(tiles, gpu.multiprocessors);
  const double products = divideUp(tiling.span.pixels, kBlockRows) * (100 + 32.0 * runs.steps);
  const double rest =
      divideUp(arguments->loading.rows, kLoadsInFlight) * 900.0 + arguments->pooling.rows * 250.0;
  return turns * products + divideUp(turns, kBlocksPerMultiprocessor) * rest;
}

bool suits(const Geometry& first, const Geometry& maximum) {
  bool fits = first.isFlat() && first.groups == 1 && !first.isQuantized() && !first.residualType &&
              first.inputChannels <= kMostChannels;
  for (const int axis : {kHeight, kWidth}) {
    const ConvolutionAxis& window = first.axes[axis];
    const ConvolutionAxis& pool = maximum.axes[axis];
    const bool hasNoEmptyWindow =
        pool.pad < pool.taps && int64_t{pool.output - 1} * pool.stride - pool.pad < pool.input;
    fits = fits && window.dilation == 1 && window.stride <= kMostStride &&
           window.taps <= 2 * kRuns && pool.dilation == 1 && pool.taps <= kPoolTaps &&
           pool.stride <= kMostStride && hasNoEmptyWindow;
  }
  return fits;
}

Variants variantsOf(const Gpu& gpu, const Runs& runs, int filterChannels, const Geometry& maximum,
                    size_t most) {
  const int columnTiles = divideUp(maximum.outputChannels, kColumns);
  const int mostBlocks =
      divideUp(int64_t{gpu.multiprocessors} * kBlocksPerMultiprocessor, columnTiles);
  const WeightPacking weights =
      swizzledWeights(runs.order(filterChannels), kStepBytes, kVectorChannels);
  const auto estimate = [&](const PairTiling& each) { return estimateCycles(gpu, runs, each); };
  Variants variants;
  for (const PairTiling& tiling : bestTilings(maximum, most, estimate)) {
    const dim3 grid(std::min(tiling.tiles, mostBlocks), columnTiles);
    const auto run = [gpu, maximum, grid, fixed = argumentsOf(runs, tiling).value()](
                         const ConvolutionOperands& operands, cudaStream_t stream) {
      Arguments arguments = fixed;
      arguments.input = operands.input;
      arguments.weights = static_cast<const uint4*>(operands.weights);
      arguments.results = Results::of(maximum, operands, kVectorChannels);
      return launchKernel(gpu, arguments, grid, stream);
    };
    variants.push_back({"wgmma_pool_" + tiling.name(), weights, run});
  }
  return variants;
}

}  // namespace
}  // namespace stem

Variants pooledStemVariants(const Gpu& gpu, const Geometry& first, int filterChannels,
                            const Geometry& maximum, size_t most) {
  if (gpu.architecture != 90 || !stem::suits(first, maximum)) return {};
  for (const int steps : stem::kRunLengths) {
    const stem::Runs runs{first, steps};
    if (runs.count() <= stem::kRuns)
      return stem::variantsOf(gpu, runs, filterChannels, maximum, most);
  }
  return {};
}

}  // namespace saker::kernels::convolution
