// A network's first layer, straight from its image. A block copies the pixels under its tile into
// shared memory as four channels of float16, so that each lane of a product reads one tap.
#include <algorithm>
#include <cmath>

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

// Shared memory holds the weights, the biases, the taps, and the staged pixels after one of zeros.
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
  int channels;
  Strides strides;
  const void* input;
  const uint4* weights;
  Results results;
  bool finishesQuickly;
};

__device__ __forceinline__ void loadCoefficients(const Arguments& arguments, char* shared) {
  const PairTiling& tiling = arguments.tiling;
#pragma unroll 1
  for (int i = threadIdx.x; i * kVectorBytes < arguments.biasOffset; i += kThreads) {
    copyVector(sharedAddressOf(shared) + i * kVectorBytes, arguments.weights + i);
  }
#pragma unroll 1
  for (int i = threadIdx.x; i < arguments.columnGroups.value * kColumnGroup; i += kThreads) {
    float bias[1];
    loadBias(arguments.results, i, bias);
    reinterpret_cast<float*>(shared + arguments.biasOffset)[i] = bias[0];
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

template <class Element>
__device__ __forceinline__ void stage(const Arguments& arguments, const Pixel& origin,
                                      uint2* staged) {
  constexpr int kInFlight = 4;
  const PairTiling& tiling = arguments.tiling;
  const ConvolutionAxis& depth = tiling.axes[kDepth];
  const Pixel corner = cornerOf(tiling.axes, origin);
#pragma unroll 1
  for (int first = threadIdx.x; first < arguments.stagedPixels; first += kInFlight * kThreads) {
    Element values[kInFlight][kPixelChannels];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      uint32_t plane = first + i * kThreads;
      Pixel pixel = tiling.span.locate(corner, arguments.spanPixels.split(plane));
      pixel.at[kDepth] = origin.at[kDepth] * depth.stride - depth.pad + plane * depth.dilation;
      const bool inside = plane < depth.taps &&
                          static_cast<uint32_t>(pixel.at[kDepth]) < depth.input &&
                          liesIn<&ConvolutionAxis::input>(tiling.axes, pixel);
      const int offset = arguments.strides.offsetOf(pixel);
#pragma unroll
      for (int channel = 0; channel < kPixelChannels; ++channel) {
        values[i][channel] = Element{};
        if (!inside || channel >= arguments.channels) continue;
        values[i][channel] = static_cast<const Element*>(
            arguments.input)[offset + channel * arguments.strides.channel];
      }
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads >= arguments.stagedPixels) continue;
      staged[1 + first + i * kThreads] = {packHalves(values[i][0], values[i][1]),
                                          packHalves(values[i][2], values[i][3])};
    }
  }
}

// A warp's run of pixels, for a group of columns.
__device__ __forceinline__ void convolveRun(const Arguments& arguments, const char* shared,
                                            const Pixel& origin, int run, int group) {
  const PairTiling& tiling = arguments.tiling;
  const int lane = threadIdx.x % kLanes;
  const int channel = group * kColumnGroup + lane % 4 * kPackSize;
  Pixel pixels[kLaneRows];
  int firsts[kLaneRows];
  bool exists[kLaneRows];
#pragma unroll
  for (int row = 0; row < kLaneRows; ++row) {
    const int index = run * kRunPixels + 8 * row + lane / 4;
    const Pixel within = tiling.tile.locate({}, min(index, tiling.tile.pixels - 1));
    firsts[row] = within.at[kHeight] * tiling.axes[kHeight].stride * tiling.span.width.value +
                  within.at[kWidth] * tiling.axes[kWidth].stride;
    pixels[row] = origin;
    pixels[row].at[kHeight] += within.at[kHeight];
    pixels[row].at[kWidth] += within.at[kWidth];
    exists[row] = index < tiling.tile.pixels && channel < arguments.results.channels &&
                  liesIn<&ConvolutionAxis::output>(tiling.axes, pixels[row]);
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
      if (first + 4 * half >= arguments.taps) break;
      const Tap tap = taps[first + 4 * half];
      uint2 rows[kLaneRows];
#pragma unroll
      for (int row = 0; row < kLaneRows; ++row)
        rows[row] = staged[firsts[row] * tap.exists + tap.offset];
#pragma unroll
      for (int i = 0; i < kLaneRows / 2 * kColumnBlocks; ++i) {
        const int pair = i / kColumnBlocks;
        multiplyAdd(sums[pair][i % kColumnBlocks], rows[2 * pair], rows[2 * pair + 1],
                    halfOf(columns[i % kColumnBlocks], half));
      }
    }
  }

  float values[kLaneRows][kPackSize];
#pragma unroll
  for (int i = 0; i < kLaneRows * kPackSize; ++i)
    values[i / kPackSize][i % kPackSize] = sumOf(i / kPackSize, i % kPackSize);
  finishPixels(
      arguments.results, arguments.finishesQuickly, values, [&](int row) { return exists[row]; },
      [&](int row) { return Destination(arguments.results, pixels[row], channel); });
}

template <class Element>
__global__ void __launch_bounds__(kThreads, 5)
    stemConvolution(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(kVectorBytes) char shared[];
  releaseNextKernel();
  Pixel origin = arguments.tiling.firstPixelOf(blockIdx.x);
  uint32_t image = origin.image;
  origin.at[kDepth] = arguments.planes.split(image);
  origin.image = image;
  loadCoefficients(arguments, shared);
  waitForEarlierKernels();
  stage<Element>(arguments, origin, reinterpret_cast<uint2*>(shared + arguments.pixelOffset));
  waitForCopies();
  __syncthreads();
#pragma unroll 1
  for (int item = threadIdx.x / kLanes;; item += kWarps) {
    uint32_t run = item;
    const int group = arguments.columnGroups.split(run);
    if (run * kRunPixels >= arguments.tiling.tile.pixels) break;
    convolveRun(arguments, shared, origin, run, group);
  }
}

// Lane t of an instruction has all channels of its tap t.
WeightPacking weightsOf(Geometry geometry, int filterChannels, int steps) {
  geometry.inputChannels = filterChannels;
  geometry.inputType = ElementType::Float16;
  ProductOrder order("a tap to a lane", geometry);
  for (int i = 0; i < steps * kStepTaps * kPixelChannels; ++i) {
    const int slot = i / kPixelChannels % kStepTaps;
    const int first = i / kPixelChannels - slot;
    order.add(geometry, first + slot % 2 * 4 + slot / 2, i % kPixelChannels);
  }
  return fragmentWeights(std::move(order));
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

int64_t sharedBytesOf(const Arguments& fixed, const PairTiling& tiling) {
  return fixed.pixelOffset + (1 + stagedPixelsOf(tiling)) * sizeof(uint2);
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
      return tiling.tiles *
             (staged / 4 + (divideUp(tiling.tile.pixels, kRunPixels) + 1) * kRunPixels);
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

Variants stemVariants(const Gpu& gpu, const Geometry& geometry, int filterChannels) {
  constexpr int kMostWeights = 1 << 16;
  constexpr int kMostReach = 1 << 10;
  const auto isNear = [](const ConvolutionAxis& axis) { return reachOf(axis, 2) <= kMostReach; };
  if (geometry.groups != 1 || geometry.isQuantized() || geometry.inputChannels > kPixelChannels ||
      !std::all_of(geometry.axes, geometry.axes + kAxes, isNear) ||
      int64_t{geometry.taps()} * geometry.outputChannels > kMostWeights) {
    return {};
  }
  Arguments fixed = argumentsOf(geometry);
  const WeightPacking weights = weightsOf(geometry, filterChannels, fixed.steps);
  const auto kernel =
      geometry.inputType == ElementType::Float16 ? stemConvolution<__half> : stemConvolution<float>;
  Variants variants;
  for (const PairTiling& tiling : tilingsOf(gpu, geometry, fixed)) {
    fixed.tiling = tiling;
    fixed.spanPixels = Divisor(tiling.span.pixels);
    fixed.stagedPixels = static_cast<int>(stagedPixelsOf(tiling));
    const LaunchShape shape{dim3(tiling.tiles), dim3(kThreads),
                            static_cast<size_t>(sharedBytesOf(fixed, tiling))};
    const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
      Arguments arguments = fixed;
      arguments.input = operands.input;
      arguments.weights = static_cast<const uint4*>(operands.weights);
      arguments.results = Results::of(geometry, operands, kPackSize);
      arguments.finishesQuickly = finishesQuickly(arguments.results);
      return launch(gpu, stream, shape, kernel, arguments);
    };
    variants.push_back({"mma_stem_" + tiling.name(), weights, run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
