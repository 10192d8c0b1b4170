// A network's first layer, straight from its image. A block copies the pixels under its tile into
// shared memory as four channels of 16 bits, so that each lane of a product reads one tap.
#include <cuda_bf16.h>

#include <algorithm>
#include <cmath>

#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/pair_tiles.hpp"
#include "convolution/quick_finish.cuh"
#include "convolution/warp_product.cuh"
#include "launch.cuh"
#include "shared_tiles.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kLanes;
constexpr int kPixelChannels = 4;
constexpr int kStepTaps = 8;  // of two instructions
constexpr int kStepVectors = kColumnBlocks * kLanes;
constexpr int kRunPixels = 2 * kProductRows;
constexpr int kLaneRows = kRunPixels / 8;

// A tap of the pixel at `first` lies at first * exists + offset, in the staged pixels.
struct alignas(8) Tap {
  int exists;
  int offset;
};

struct alignas(8) PixelPlace {
  int first;  // among the staged pixels
  int output;
};
constexpr int kNowhere = INT32_MIN;

// Shared memory holds the weights, the biases, the taps, the staged pixels after one of zeros, and
// the places of the tile's pixels.
struct Arguments {
  PairTiling tiling;  // whose images are the planes of the output
  Divisor planes;
  Divisor spanPixels;
  int stagedPixels;
  PixelWalk window;
  int taps;
  int steps;
  Divisor columnGroups;
  int biasOffset;
  int tapOffset;
  int pixelOffset;
  int placeOffset;
  int runs;
  int channels;
  Strides strides;
  const void* input;
  const uint4* weights;
  Results results;
  bool finishesQuickly;
  bool storesBytes;  // in packs, after SiLU or a clamp
};

__device__ __forceinline__ void loadCoefficients(const Arguments& arguments, char* shared) {
  const PairTiling& tiling = arguments.tiling;
#pragma unroll 1
  for (int i = threadIdx.x; i * kVectorBytes < arguments.biasOffset; i += kThreads) {
    copyVector(sharedAddressOf(shared) + i * kVectorBytes, arguments.weights + i);
  }
#pragma unroll 1
  for (int i = threadIdx.x; i < arguments.columnGroups.value * kColumnGroup; i += kThreads) {
    const Results& results = arguments.results;
    reinterpret_cast<float*>(shared + arguments.biasOffset)[i] =
        results.bias != nullptr ? results.bias[filterOf(results, i)] : 0;
  }
#pragma unroll 1
  for (int i = threadIdx.x; i < arguments.steps * kStepTaps; i += kThreads) {
    const Pixel tap = arguments.window.locate(i);
    const int offset = tap.at[kDepth] * tiling.span.pixels +
                       tap.at[kHeight] * tiling.axes[kHeight].dilation * tiling.span.width.value +
                       tap.at[kWidth] * tiling.axes[kWidth].dilation;
    reinterpret_cast<Tap*>(shared + arguments.tapOffset)[i] =
        i < arguments.taps ? Tap{1, 1 + offset} : Tap{0, 0};
  }
  if (threadIdx.x == 0) *reinterpret_cast<uint2*>(shared + arguments.pixelOffset) = {};
}

// Where each pixel of the tile reads, and where its results go. Runs are whole.
__device__ __forceinline__ void placePixels(const Arguments& arguments, const Pixel& origin,
                                            PixelPlace* places) {
  const PairTiling& tiling = arguments.tiling;
#pragma unroll 1
  for (int index = threadIdx.x; index < arguments.runs * kRunPixels; index += kThreads) {
    const Pixel within = tiling.tile.locate({}, index);
    const Pixel pixel = tiling.tile.locate(origin, index);
    const bool exists =
        index < tiling.tile.pixels && liesIn<&ConvolutionAxis::output>(tiling.axes, pixel);
    const int first = within.at[kHeight] * tiling.axes[kHeight].stride * tiling.span.width.value +
                      within.at[kWidth] * tiling.axes[kWidth].stride;
    places[index] = exists ? PixelPlace{first, arguments.results.output.strides.offsetOf(pixel)}
                           : PixelPlace{0, kNowhere};
  }
}

// No load has a condition, and all are under way before the first is used.
template <ElementType kType, class Element, int kChannels>
__device__ __forceinline__ void stage(const Arguments& arguments, const Pixel& origin,
                                      uint2* staged) {
  constexpr int kInFlight = 6;
  const PairTiling& tiling = arguments.tiling;
  const ConvolutionAxis& depth = tiling.axes[kDepth];
  Pixel corner = cornerOf(tiling.axes, origin);
  corner.at[kDepth] = origin.at[kDepth] * depth.stride - depth.pad;
  const Element* planes[kChannels];
#pragma unroll
  for (int channel = 0; channel < kChannels; ++channel) {
    planes[channel] =
        static_cast<const Element*>(arguments.input) + channel * arguments.strides.channel;
  }
  computeNow(planes);
#pragma unroll 1
  for (int first = threadIdx.x; first < arguments.stagedPixels; first += kInFlight * kThreads) {
    int offsets[kInFlight];
    uint32_t masks[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      uint32_t plane = first + i * kThreads;
      Pixel pixel = tiling.span.locate(corner, arguments.spanPixels.split(plane));
      pixel.at[kDepth] += plane * depth.dilation;
      const bool inside = plane < depth.taps &&
                          static_cast<uint32_t>(pixel.at[kDepth]) < depth.input &&
                          liesIn<&ConvolutionAxis::input>(tiling.axes, pixel);
      masks[i] = inside ? ~0U : 0;
      offsets[i] = arguments.strides.offsetOf(pixel) & masks[i];
    }
    computeNow(offsets);
    Element values[kInFlight][kPixelChannels] = {};
#pragma unroll
    for (int i = 0; i < kInFlight * kChannels; ++i)
      values[i / kChannels][i % kChannels] = __ldca(planes[i % kChannels] + offsets[i / kChannels]);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint2 pixel{packAs(kType, values[i][0], values[i][1]) & masks[i],
                        packAs(kType, values[i][2], values[i][3]) & masks[i]};
      if (first + i * kThreads < arguments.stagedPixels) staged[1 + first + i * kThreads] = pixel;
    }
  }
}

// A warp's run of pixels, for a group of columns.
template <ElementType kType>
__device__ __forceinline__ void convolveRun(const Arguments& arguments, const char* shared, int run,
                                            int group) {
  const int lane = threadIdx.x % kLanes;
  const int channel = group * kColumnGroup + lane % 4 * kPackSize;
  PixelPlace places[kLaneRows];
#pragma unroll
  for (int row = 0; row < kLaneRows; ++row) {
    places[row] = reinterpret_cast<const PixelPlace*>(
        shared + arguments.placeOffset)[run * kRunPixels + 8 * row + lane / 4];
  }
  float bias[kPackSize];
  loadPack(shared + arguments.biasOffset, ElementType::Float32, channel, bias);
  float sums[kLaneRows / 2][kColumnBlocks][4];
  const auto sumOf = [&](int row, int i) -> float& {
    return sums[row / 2][i / 2][row % 2 * 2 + i % 2];
  };
#pragma unroll
  for (int i = 0; i < kLaneRows * kPackSize; ++i)
    sumOf(i / kPackSize, i % kPackSize) = bias[i % kPackSize];

  const auto* staged = reinterpret_cast<const uint2*>(shared + arguments.pixelOffset);
  const auto* taps = reinterpret_cast<const Tap*>(shared + arguments.tapOffset) + lane % 4;
  const auto* weights =
      reinterpret_cast<const uint4*>(shared) + group * arguments.steps * kStepVectors + lane;
#pragma unroll 1
  for (int first = 0; first < arguments.taps; first += kStepTaps, weights += kStepVectors) {
    uint4 columns[kColumnBlocks];
#pragma unroll
    for (int block = 0; block < kColumnBlocks; ++block) columns[block] = weights[block * kLanes];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (half > 0 && first + 4 >= arguments.taps) break;
      const Tap tap = taps[first + 4 * half];
      uint2 rows[kLaneRows];
#pragma unroll
      for (int row = 0; row < kLaneRows; ++row)
        rows[row] = asOperand(staged[places[row].first * tap.exists + tap.offset]);
#pragma unroll
      for (int i = 0; i < kLaneRows / 2 * kColumnBlocks; ++i) {
        const int pair = i / kColumnBlocks;
        multiplyAdd<kType>(sums[pair][i % kColumnBlocks], rows[2 * pair], rows[2 * pair + 1],
                           halfOf(columns[i % kColumnBlocks], half));
      }
    }
  }

  float values[kLaneRows][kPackSize];
#pragma unroll
  for (int i = 0; i < kLaneRows * kPackSize; ++i)
    values[i / kPackSize][i % kPackSize] = sumOf(i / kPackSize, i % kPackSize);
  if (const Results& results = arguments.results; arguments.storesBytes) {
    float total = 0;
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      if (places[row].output == kNowhere || channel >= results.channels) continue;
      total = zeroIfFinite(values[row], total);
#pragma unroll
      for (float& value : values[row]) value = activatedUsually(results, value);
      storeBytes<false>(results, places[row].output + channel, values[row]);
    }
    return reportUnlessFinite(results, total);
  }
  finishPixels<kType>(
      arguments.results, arguments.finishesQuickly, values,
      [&](int row) {
        return places[row].output != kNowhere && channel < arguments.results.channels;
      },
      [&](int row) {
        Destination destination(arguments.results, {}, channel);
        destination.output += places[row].output;
        return destination;
      });
}

template <ElementType kType, class Element>
__global__ void __launch_bounds__(kThreads, 6)
    stemConvolution(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(kVectorBytes) char shared[];
  releaseNextKernel();
  Pixel origin = arguments.tiling.firstPixelOf(blockIdx.x);
  uint32_t image = origin.image;
  origin.at[kDepth] = arguments.planes.split(image);
  origin.image = image;
  loadCoefficients(arguments, shared);
  placePixels(arguments, origin, reinterpret_cast<PixelPlace*>(shared + arguments.placeOffset));
  waitForEarlierKernels();
  auto* staged = reinterpret_cast<uint2*>(shared + arguments.pixelOffset);
  if (arguments.channels == 1) stage<kType, Element, 1>(arguments, origin, staged);
  if (arguments.channels == 2) stage<kType, Element, 2>(arguments, origin, staged);
  if (arguments.channels == 3) stage<kType, Element, 3>(arguments, origin, staged);
  if (arguments.channels == 4) stage<kType, Element, 4>(arguments, origin, staged);
  waitForCopies();
  __syncthreads();
#pragma unroll 1
  for (int item = threadIdx.x / kLanes;; item += kWarps) {
    uint32_t run = item;
    const int group = arguments.columnGroups.split(run);
    if (run >= arguments.runs) break;
    convolveRun<kType>(arguments, shared, run, group);
  }
}

template <ElementType kType, class Narrow>
auto kernelFor(const Geometry& geometry) {
  return geometry.inputType == kType ? stemConvolution<kType, Narrow>
                                     : stemConvolution<kType, float>;
}

// Lane t of an instruction has all channels of its tap t.
WeightPacking weightsOf(Rewriting rewriting, const StemFilters& filters, int steps) {
  Geometry& geometry = rewriting.geometry;
  geometry.inputChannels = rewriting.original.inputChannels = filters.channels;
  geometry.inputType = filters.type;
  ProductOrder order("a tap to a lane", geometry);
  for (int i = 0; i < steps * kStepTaps * kPixelChannels; ++i) {
    const int slot = i / kPixelChannels % kStepTaps;
    const int first = i / kPixelChannels - slot;
    order.add(geometry, first + slot % 2 * 4 + slot / 2, i % kPixelChannels);
  }
  return rewriting.weights(fragmentWeights(std::move(order)));
}

Arguments argumentsOf(const Geometry& geometry) {
  Arguments fixed{};
  fixed.planes = Divisor(geometry.axes[kDepth].output);
  for (int axis = 0; axis < kAxes; ++axis)
    fixed.window.sizes[axis] = Divisor(geometry.axes[axis].taps);
  fixed.taps = geometry.taps();
  fixed.steps = divideUp(fixed.taps, kStepTaps);
  const int groups = divideUp(geometry.outputChannels, kColumnGroup);
  fixed.columnGroups = Divisor(groups);
  fixed.biasOffset = groups * fixed.steps * kStepVectors * kVectorBytes;
  fixed.tapOffset = fixed.biasOffset + groups * kColumnGroup * sizeof(float);
  fixed.pixelOffset = fixed.tapOffset + fixed.steps * kStepTaps * sizeof(Tap);
  fixed.channels = geometry.inputChannels;
  fixed.strides = geometry.input;
  return fixed;
}

int64_t stagedPixelsOf(const PairTiling& tiling) {
  return int64_t{tiling.span.pixels} * tiling.axes[kDepth].taps;
}

int runsOf(const PairTiling& tiling) { return divideUp(tiling.tile.pixels, kRunPixels); }

int64_t sharedBytesOf(const Arguments& fixed, const PairTiling& tiling) {
  return fixed.pixelOffset + (1 + stagedPixelsOf(tiling)) * sizeof(uint2) +
         runsOf(tiling) * kRunPixels * sizeof(PixelPlace);
}

// The one that wastes least at each of a few sizes, with the one that best fills the GPU first.
std::vector<PairTiling> tilingsOf(const Gpu& gpu, Geometry geometry, const Arguments& fixed) {
  constexpr int kLineCost = 8;  // in pixels, for the sectors that a line shares with its neighbours
  constexpr int kBlocksThatFill = 10;
  geometry.batch *= geometry.axes[kDepth].output;
  std::vector<PairTiling> tilings;
  for (const int most : {32, 128, 256, 512, 1024}) {
    const auto estimate = [&](const PairTiling& tiling) -> std::optional<double> {
      if (tiling.tile.pixels > most || sharedBytesOf(fixed, tiling) > gpu.sharedBytesPerBlock)
        return std::nullopt;
      const double staged =
          stagedPixelsOf(tiling) * (1 + 1.0 * kLineCost / tiling.span.width.value);
      return tiling.tiles * (staged / 4 + (runsOf(tiling) + 1) * kRunPixels);
    };
    for (const PairTiling& best : bestTilings(geometry, 1, estimate)) {
      if (tilings.empty() || best.tile.pixels > tilings.back().tile.pixels) tilings.push_back(best);
    }
  }
  std::stable_sort(tilings.begin(), tilings.end(), [&](const auto& one, const auto& other) {
    const auto distance = [&](const PairTiling& tiling) {
      return std::abs(std::log(1.0 * tiling.tiles / (kBlocksThatFill * gpu.multiprocessors)));
    };
    return distance(one) < distance(other);
  });
  return tilings;
}

}  // namespace

Variants stemVariants(const Gpu& gpu, const Geometry& original, const StemFilters& filters) {
  constexpr int kMostWeights = 1 << 16;
  constexpr int kMostReach = 1 << 10;
  // Twins have zero weights, which spread a NaN. Only in FP16 is such a frame run again.
  const bool inHalf = filters.type == ElementType::Float16;
  const auto twins = inHalf ? Rewriting::inTwins(original) : std::nullopt;
  const Rewriting rewriting = twins.value_or(Rewriting{original});
  const Geometry& geometry = rewriting.geometry;
  const auto isNear = [](const ConvolutionAxis& axis) { return reachOf(axis, 2) <= kMostReach; };
  if (geometry.groups != 1 ||
      (geometry.inputType != ElementType::Float32 && geometry.inputType != filters.type) ||
      geometry.inputChannels > kPixelChannels ||
      !std::all_of(geometry.axes, geometry.axes + kAxes, isNear) ||
      int64_t{geometry.taps()} * geometry.outputChannels > kMostWeights) {
    return {};
  }
  Arguments fixed = argumentsOf(geometry);
  const WeightPacking weights = weightsOf(rewriting, filters, fixed.steps);
  const auto kernel = inHalf ? kernelFor<ElementType::Float16, __half>(geometry)
                             : kernelFor<ElementType::BFloat16, __nv_bfloat16>(geometry);
  Variants variants;
  for (const PairTiling& tiling : tilingsOf(gpu, geometry, fixed)) {
    fixed.tiling = tiling;
    fixed.spanPixels = Divisor(tiling.span.pixels);
    fixed.stagedPixels = static_cast<int>(stagedPixelsOf(tiling));
    fixed.placeOffset = fixed.pixelOffset + (1 + fixed.stagedPixels) * sizeof(uint2);
    fixed.runs = runsOf(tiling);
    const LaunchShape shape{dim3(tiling.tiles), dim3(kThreads),
                            static_cast<size_t>(sharedBytesOf(fixed, tiling))};
    const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
      Arguments arguments = fixed;
      arguments.input = operands.input;
      arguments.weights = static_cast<const uint4*>(operands.weights);
      arguments.results = Results::of(geometry, operands, kPackSize);
      arguments.finishesQuickly = finishesQuickly(arguments.results, filters.type);
      const Results& results = arguments.results;
      arguments.storesBytes = results.output.inBytePacks() && results.residual.data == nullptr &&
                              (results.clamps() || results.activation == Activation::Silu);
      return launch(gpu, stream, shape, kernel, arguments);
    };
    variants.push_back({"mma_stem_" + tiling.name() + rewriting.suffix(), weights, run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
