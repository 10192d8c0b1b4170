// Lists the ways to cut a pooled stem into strips, and lays its filters out for the kernel.
#include <algorithm>
#include <utility>

#include "convolution/families.hpp"
#include "convolution/hopper/pooled_stem.hpp"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution {
namespace stem {
namespace {

struct Choice {
  int stripWidth;
  int blocks;  // for each 64 filters
  double cycles;
  Arguments arguments;
};

// No window is empty, and two share one pixel at most, with none between them.
bool suitsKernel(const ConvolutionAxis& pool) {
  return pool.dilation == 1 && pool.taps <= kPoolTaps && pool.pad < pool.taps &&
         pool.stride <= pool.taps && pool.taps <= pool.stride + 1 &&
         (pool.output - 1) * pool.stride - pool.pad < pool.input;
}

bool suits(const Geometry& first, const Geometry& maximum) {
  bool fits = first.isFlat() && first.groups == 1 && !first.isQuantized() && !first.residualType &&
              first.inputChannels <= kMostChannels &&
              std::ranges::count(kWindows, first.axes[kWidth].taps) > 0;
  for (const int axis : {kHeight, kWidth}) {
    const ConvolutionAxis& window = first.axes[axis];
    fits = fits && window.taps == first.axes[kWidth].taps && window.dilation == 1 &&
           window.stride <= kMostStride && suitsKernel(maximum.axes[axis]);
  }
  return fits;
}

// Products go by lines, taps and four channels. Of two steps, each of a row's four lanes has its
// share in one vector.
WeightPacking weightsOf(Geometry filter, const StemFilters& filters) {
  constexpr int kTwoSteps = 2 * kStepTaps * kMostChannels;
  const int channels = std::exchange(filter.inputChannels, filters.channels);
  filter.inputType = filters.type;
  const int taps = filter.axes[kWidth].taps;
  const int across = stepsAcross(taps) * kStepTaps;
  ProductOrder order("lines of " + std::to_string(channels) + " channels", filter);
  for (int i = 0; i < (taps * stepsAcross(taps) + 1) / 2 * kTwoSteps; ++i) {
    const int lane = i % kTwoSteps / kVectorChannels;
    const int word = i % kVectorChannels / 2;
    const int product = i - i % kTwoSteps + 8 * word + 2 * lane + i % 2;
    const int channel = product % kMostChannels;
    const int x = product / kMostChannels % across;
    const int y = product / kMostChannels / across;
    order.add(filter, x < taps && channel < channels ? y * taps + x : filter.taps(), channel);
  }
  return filterWeights(std::move(order));
}

Arguments argumentsOf(const Geometry& first, const Geometry& maximum, int stripWidth) {
  const ConvolutionAxis& pool = maximum.axes[kWidth];
  const int most =
      pool.input <= stripWidth ? pool.output : (stripWidth - pool.taps) / pool.stride + 1;
  const int strips = divideUp(pool.output, most);
  return {.height = first.axes[kHeight],
          .width = first.axes[kWidth],
          .poolHeight = maximum.axes[kHeight],
          .poolWidth = pool,
          .stripLines = Divisor(maximum.axes[kHeight].output),
          .strips = Divisor(strips),
          .stripPixels = divideUp(pool.output, strips),
          .channels = first.inputChannels,
          .strides = first.input,
          .inputType = first.inputType};
}

// Of a block that has this many pooled lines, and shares its multiprocessor among so many.
double estimateCycles(const Arguments& arguments, int stripWidth, int lines, int blocks) {
  constexpr double kLineLatency = 500;
  const int taps = arguments.width.taps;
  const double products = taps * stepsAcross(taps) * stripWidth / 2.0;
  const ConvolutionAxis& pool = arguments.poolHeight;
  return ((lines - 1) * pool.stride + pool.taps) *
         std::max(blocks * products, products + kLineLatency + 2 * stripWidth);
}

std::vector<Choice> choicesOf(const Gpu& gpu, const Geometry& first, const Geometry& maximum) {
  const int filterTiles = divideUp(first.outputChannels, kBlockRows);
  std::vector<Choice> choices;
  for (const int stripWidth : kStripWidths) {
    Arguments arguments = argumentsOf(first, maximum, stripWidth);
    const int lines =
        first.batch * static_cast<int>(arguments.strips.value * arguments.stripLines.value);
    for (int resident = 1; resident <= residentBlocks(arguments.width.taps, stripWidth);
         ++resident) {
      const int blocks = std::clamp(gpu.multiprocessors * resident / filterTiles, 1, lines);
      if (resident > 1 && blocks == choices.back().blocks) continue;
      arguments.linesPerBlock = lines / blocks;
      arguments.longerBlocks = lines % blocks;
      choices.push_back({stripWidth, blocks,
                         estimateCycles(arguments, stripWidth, divideUp(lines, blocks), resident),
                         arguments});
    }
  }
  std::ranges::stable_sort(choices, {}, &Choice::cycles);
  return choices;
}

}  // namespace
}  // namespace stem

Variants pooledStemVariants(const Gpu& gpu, const Geometry& first, const StemFilters& filters,
                            const Geometry& maximum, size_t most) {
  if (gpu.architecture != 90 || !stem::suits(first, maximum)) return {};
  const WeightPacking weights = stem::weightsOf(first, filters);
  Variants variants;
  for (const stem::Choice& choice : stem::choicesOf(gpu, first, maximum)) {
    if (variants.size() == most) break;
    const dim3 grid(choice.blocks, divideUp(first.outputChannels, kBlockRows));
    const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
      stem::Arguments arguments = choice.arguments;
      arguments.input = operands.input;
      arguments.weights = static_cast<const uint4*>(operands.weights);
      arguments.results = Results::of(maximum, operands, kVectorChannels);
      return stem::launchKernel(gpu, arguments, filters.type, choice.stripWidth, grid, stream);
    };
    variants.push_back(
        {"wgmma_pool_" + std::to_string(choice.stripWidth) + "_b" + std::to_string(choice.blocks),
         weights, run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
