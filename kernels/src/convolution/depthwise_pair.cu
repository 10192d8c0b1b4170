// A convolution with a short sum and the depthwise one after it. A block computes a group of
// channels for the pixels that its tile reads, leaves them in shared memory, and slides the window
// over them. Neighbouring tiles compute their borders twice, which costs less than a launch.
#include <cuda_pipeline_primitives.h>

#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/pair_tiles.hpp"
#include "convolution/results.cuh"
#include "convolution/warp_product.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kMostWarps = 8;
constexpr int kMostSpanPixels = kMostWarps * kProductRows;
constexpr int kMostStride = 2;
constexpr int kThreadChannels = 4;  // in the depthwise layer
constexpr int kPixelThreads = kColumnGroup / kThreadChannels;

struct Arguments {
  WarpProduct product;
  PairTiling tiling;
  const float* depthwiseWeights;
  Results middle;  // only its bias and activation
  Results results;
};

template <int kTaps>
struct Shared {
  uint4 middle[kMostSpanPixels][kColumnGroup / kPackSize];
  float4 weights[kTaps * kTaps][kPixelThreads];
};

// A warp computes 16 pixels of the span. Those in the depthwise layer's padding are zeros.
template <int kSteps, int kTaps>
__device__ __forceinline__ void computeMiddle(const Arguments& arguments, const Pixel& corner,
                                              int columnGroup, Shared<kTaps>& shared) {
  const WarpProduct& product = arguments.product;
  const PairTiling& tiling = arguments.tiling;
  const int firstRow = threadIdx.y * kProductRows + threadIdx.x / 4;
  const auto rowOf = [&](int row) {
    const Pixel pixel = tiling.span.locate(corner, firstRow + 8 * row);
    return ProductRow{pixel, firstRow + 8 * row < tiling.span.pixels &&
                                 liesIn<&ConvolutionAxis::input>(tiling.axes, pixel)};
  };
  Round<2, kSteps> round;
  round.prepare(product, 0, columnGroup, rowOf);
  float bias[kPackSize];
  loadBias(arguments.middle, columnGroup * kColumnGroup + threadIdx.x % 4 * kPackSize, bias);
  uint32_t masks[] = {rowOf(0).exists ? ~0U : 0, rowOf(1).exists ? ~0U : 0};
  waitAfterComputing(round.weights, round.sources, bias, masks);

  round.load();
  float sums[1][kColumnBlocks][4] = {};
  round.multiply(product, sums);
  float values[2 * kPackSize];
#pragma unroll
  for (int i = 0; i < 2 * kPackSize; ++i) {
    values[i] = sums[0][i % kPackSize / 2][i / kPackSize * 2 + i % 2] + bias[i % kPackSize];
  }
  if (__builtin_expect(arguments.middle.isUsual, true)) {
#pragma unroll
    for (float& value : values) value = activatedUsually(arguments.middle, value);
  } else {
    reportUnlessFinite(arguments.middle, zeroIfFinite(values));
    activate(arguments.middle, values);
  }
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const auto word = [&](int i) {
      return packHalves(values[row * kPackSize + i], values[row * kPackSize + i + 1]) & masks[row];
    };
    shared.middle[firstRow + 8 * row][threadIdx.x % 4] = {word(0), word(2), word(4), word(6)};
  }
}

// One pixel of the tile, for a thread's channels.
struct Window {
  int first;  // among the span's pixels; negative if there is nothing to compute
  Destination destination;

  __device__ __forceinline__ static Window of(const Arguments& arguments, const Pixel& origin,
                                              int index, int channel) {
    const PairTiling& tiling = arguments.tiling;
    const Pixel within = tiling.tile.locate({}, index);
    const Pixel pixel = tiling.tile.locate(origin, index);
    const bool exists = index < tiling.tile.pixels && channel < arguments.results.channels &&
                        liesIn<&ConvolutionAxis::output>(tiling.axes, pixel);
    const int first = within.at[kHeight] * tiling.axes[kHeight].stride * tiling.span.width.value +
                      within.at[kWidth] * tiling.axes[kWidth].stride;
    return {exists ? first : -1, Destination(arguments.results, pixel, channel)};
  }
};

template <int kTaps>
__device__ __forceinline__ void computeWindow(const Arguments& arguments, const Window& window,
                                              const float (&bias)[kThreadChannels],
                                              const Shared<kTaps>& shared) {
  const int part = threadIdx.x % kPixelThreads;
  float sums[kThreadChannels] = {bias[0], bias[1], bias[2], bias[3]};
#pragma unroll
  for (int tap = 0; tap < kTaps * kTaps; ++tap) {
    const int pixel = window.first + tap / kTaps * arguments.tiling.span.width.value + tap % kTaps;
    const auto pairs = reinterpret_cast<const Vector<__half2, 2>*>(shared.middle[pixel])[part];
    const float2 low = __half22float2(pairs.words[0]);
    const float2 high = __half22float2(pairs.words[1]);
    const float4 weights = shared.weights[tap][part];
    sums[0] += weights.x * low.x;
    sums[1] += weights.y * low.y;
    sums[2] += weights.z * high.x;
    sums[3] += weights.w * high.y;
  }
  if (__builtin_expect(arguments.results.isUsual, true)) {
    finishUsual<false>(arguments.results, window.destination.output, {}, sums);
  } else {
    reportUnlessFinite(arguments.results, zeroIfFinite(sums));
    activate(arguments.results, sums);
    storeResults(arguments.results, window.destination, sums);
  }
}

// A block is lanes by warps.
template <int kSteps, int kTaps>
__global__ void __launch_bounds__(kMostWarps* kLanes, 1)
    depthwisePair(const __grid_constant__ Arguments arguments) {
  __shared__ Shared<kTaps> shared;
  releaseNextKernel();
  const PairTiling& tiling = arguments.tiling;
  uint32_t tile = blockIdx.x;
  const int columnGroup = arguments.product.columnGroups.split(tile);
  const Pixel origin = tiling.firstPixelOf(tile);
  const int channels = arguments.results.channels;
  const int part = threadIdx.x % kPixelThreads;
  const int channel = columnGroup * kColumnGroup + part * kThreadChannels;
  const int firstIndex = (threadIdx.y * kLanes + threadIdx.x) / kPixelThreads;
  const int indexStep = blockDim.y * (kLanes / kPixelThreads);

#pragma unroll 1
  for (int tap = firstIndex; tap < kTaps * kTaps && channel < channels; tap += indexStep) {
    __pipeline_memcpy_async(&shared.weights[tap][part],
                            arguments.depthwiseWeights + tap * channels + channel, sizeof(float4));
  }
  __pipeline_commit();
  float bias[kThreadChannels];
  loadBias(arguments.results, channel, bias);
  Window window = Window::of(arguments, origin, firstIndex, channel);
  computeNow(bias);
  computeNow(window.first);
  computeNow(window.destination.output);

  if (threadIdx.y * kProductRows < tiling.span.pixels) {
    computeMiddle<kSteps>(arguments, cornerOf(tiling.axes, origin), columnGroup, shared);
  } else {
    waitForEarlierKernels();
  }
  __pipeline_wait_prior(0);
  __syncthreads();

#pragma unroll 1
  for (int index = firstIndex;;) {
    if (window.first >= 0) computeWindow(arguments, window, bias, shared);
    index += indexStep;
    if (index >= tiling.tile.pixels) break;
    window = Window::of(arguments, origin, index, channel);
  }
}

struct Instance {
  int steps;
  void (*threeTaps)(Arguments);
  void (*fiveTaps)(Arguments);
};

template <int kSteps>
constexpr Instance instance() {
  return {kSteps, depthwisePair<kSteps, 3>, depthwisePair<kSteps, 5>};
}

// A thread holds all its weights at once.
const Instance kInstances[] = {instance<1>(), instance<2>(), instance<3>(), instance<5>(),
                               instance<8>()};

bool suits(const Geometry& first, const Geometry& depthwise) {
  const int taps = depthwise.axes[kWidth].taps;
  const auto isPlain = [&](const ConvolutionAxis& axis) {
    return axis.taps == taps && axis.dilation == 1 && axis.stride <= kMostStride;
  };
  return first.isFlat() && first.inputType == ElementType::Float16 && !first.residualType &&
         depthwise.isDepthwise() && !depthwise.residualType && (taps == 3 || taps == 5) &&
         isPlain(depthwise.axes[kHeight]) && isPlain(depthwise.axes[kWidth]) &&
         depthwise.outputChannels % kThreadChannels == 0;
}

int productWarpsOf(const PairTiling& tiling) { return divideUp(tiling.span.pixels, kProductRows); }
int windowWarpsOf(const PairTiling& tiling) {
  return divideUp(tiling.tile.pixels * kPixelThreads, kLanes);
}
int warpsOf(const PairTiling& tiling) {
  return std::max(productWarpsOf(tiling), std::min(windowWarpsOf(tiling), kMostWarps));
}

// Rough cycles of the busiest multiprocessor, which issues four instructions in each.
std::optional<double> estimateCycles(const Gpu& gpu, const WarpProduct& product,
                                     const PairTiling& tiling) {
  if (tiling.span.pixels > kMostSpanPixels) return std::nullopt;
  const int blocks =
      divideUp(int64_t{tiling.tiles} * product.columnGroups.value, gpu.multiprocessors);
  const double productCycles = 150 + 80 * product.steps;
  const double windowCycles = 60 + 12 * tiling.axes[kHeight].taps * tiling.axes[kWidth].taps;
  const double issued =
      productWarpsOf(tiling) * productCycles + windowWarpsOf(tiling) * windowCycles;
  return blocks * issued / 4 + divideUp(windowWarpsOf(tiling), warpsOf(tiling)) * windowCycles;
}

}  // namespace

std::vector<DepthwisePairVariant> depthwisePairVariants(const Gpu& gpu, const Geometry& original,
                                                        const Geometry& depthwise, size_t most) {
  const std::optional<Rewriting> rewriting =
      suits(original, depthwise) ? inVectors(original) : std::nullopt;
  if (!rewriting) return {};
  const Geometry& first = rewriting->geometry;
  const WarpProduct product = WarpProduct::of(first);
  const Instance* instance =
      std::find_if(std::begin(kInstances), std::end(kInstances),
                   [&](const Instance& each) { return each.steps >= product.steps; });
  if (instance == std::end(kInstances)) return {};
  const auto kernel = depthwise.axes[kWidth].taps == 3 ? instance->threeTaps : instance->fiveTaps;

  const WeightPacking weights = warpProductWeights(*rewriting);
  const auto estimate = [&](const PairTiling& each) { return estimateCycles(gpu, product, each); };
  std::vector<DepthwisePairVariant> variants;
  for (const PairTiling& tiling : bestTilings(depthwise, most, estimate)) {
    const auto run = [=](const ConvolutionOperands& firstOperands,
                         const ConvolutionOperands& operands, cudaStream_t stream) {
      Arguments arguments{product, tiling, static_cast<const float*>(operands.weights),
                          Results::of(first, firstOperands, kThreadChannels),
                          Results::of(depthwise, operands, kThreadChannels)};
      arguments.product.place(firstOperands);
      const LaunchShape shape{dim3(tiling.tiles * product.columnGroups.value),
                              dim3(kLanes, warpsOf(tiling))};
      return launch(gpu, stream, shape, kernel, arguments);
    };
    variants.push_back(
        {"mma_depthwise_" + tiling.name(), weights, tapMajorWeights(depthwise), run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
