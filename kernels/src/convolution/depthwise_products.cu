// Depthwise 5x5 and 7x7 layers on tensor cores. A row of the product is a patch of 2x2 pixels, and
// its columns are those pixels in two channels. An instruction takes one line of eight inputs under
// the patch, with weights that are zero outside each pixel's window and across the channels. A warp
// has eight channels and 16 strips of patches, which it walks down, so that it reads a line once.
#include <algorithm>
#include <cmath>

#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/halo_tiles.cuh"
#include "convolution/quick_finish.cuh"
#include "mma.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kLanes = 32;
constexpr int kWarps = 4;
constexpr int kPitch = (kWarps + 1) * kVectorBytes;  // keeps neighbouring pixels in other banks
constexpr int kSide = 2;                             // of a patch
constexpr int kStrips = 16;
constexpr int kPairs = kVectorChannels / 2;

struct Arguments {
  HaloTiling tiling;
  Divisor stripsAcross;
  const void* input;
  const uint4* weights;  // [vector][channel of the pair][tap], with zeros for the other channel
  Results results;
  bool finishesQuickly;
};

__device__ __forceinline__ uint32_t wordOf(const uint4& words, int index) {
  return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}

// One of a lane's two rows of the product.
struct Strip {
  int offset;  // of its first input, in the staged tile
  int rows;    // of the output, from the lane's first pixel on
  Destination destination;

  __device__ __forceinline__ static Strip of(const Arguments& arguments, const HaloTile& tile,
                                             uint32_t index, int channel) {
    const HaloTiling& tiling = arguments.tiling;
    Pixel within{};
    within.at[kWidth] = arguments.stripsAcross.split(index) * kSide;
    within.image = min(index, tiling.images - 1U);
    Pixel first = tile.inOutput(within);
    first.at[kWidth] += threadIdx.x % kSide;
    first.at[kHeight] += threadIdx.x / kSide % kSide;
    const bool exists = index < tiling.images && first.image < tiling.batch &&
                        first.at[kWidth] < tiling.width.output;
    return {HaloTile::stagedOffsetOf(tiling, within),
            exists ? tiling.height.output - first.at[kHeight] : 0,
            Destination(arguments.results, first, channel)};
  }
};

template <int kTaps>
__global__ void __launch_bounds__(kWarps* kLanes, kTaps == 7 ? 2 : 3)
    depthwiseProducts(const __grid_constant__ Arguments arguments) {
  constexpr int kLines = kTaps + 1;      // under a patch
  constexpr int kOpen = kLines / kSide;  // patches of a strip that a line lies under
  extern __shared__ __align__(kVectorBytes) char staged[];
  releaseNextKernel();
  const HaloTiling& tiling = arguments.tiling;
  const Results& results = arguments.results;
  const HaloTile tile(tiling);
  const int warp = threadIdx.x / kLanes;
  const int group = threadIdx.x % kLanes / 4;
  const int place = threadIdx.x % 4;
  const int vector = min(tile.slab * kWarps + warp, tiling.pixelVectors - 1);
  const int channel = (tile.slab * kWarps + warp) * kVectorChannels;

  uint4 weights[kLines][2];
#pragma unroll
  for (int i = 0; i < 2 * kLines; ++i) {
    const uint32_t down = i / 2 - group / (2 * kSide);
    const uint32_t across = place + i % 2 * 4 - group / 2 % kSide;
    const int tap = ((vector * 2 + group % 2) * kTaps + down) * kTaps + across;
    weights[i / 2][i % 2] = down < kTaps && across < kTaps ? arguments.weights[tap] : uint4{};
  }
  float bias[kPackSize];
  loadBias(results, channel, bias);
  Strip strips[] = {Strip::of(arguments, tile, group, channel),
                    Strip::of(arguments, tile, group + 8, channel)};
  waitAfterComputing(bias);
  tile.stage(tiling, arguments.input, tile.slab * kWarps, sharedAddressOf(staged));
  if (channel >= results.channels) return;

  // An instruction reads adjacent registers. Computed words are put there once, where loaded ones
  // would be copied for each. The grid has one layer.
  const uint32_t zero = blockIdx.z;
  uint2 columns[kLines][kPairs];
#pragma unroll
  for (int i = 0; i < kLines * kPairs; ++i) {
    columns[i / kPairs][i % kPairs] = {wordOf(weights[i / kPairs][0], i % kPairs) ^ zero,
                                       wordOf(weights[i / kPairs][1], i % kPairs) ^ zero};
  }
  // Beyond the last input of the patch the weights are zeros, so any number will do.
  const int further = (min(place + 4, kTaps) - place) * kPitch;
  const int lineBytes = tiling.inputColumns.value * kPitch;
  uint32_t line = sharedAddressOf(staged) + place * kPitch + warp * kVectorBytes;
  float sums[kOpen][kPairs][4] = {};
#pragma unroll 1
  for (int top = kSide - kLines; top < static_cast<int>(tiling.rows.value); top += kSide) {
#pragma unroll
    for (int i = kOpen * kPairs * 4; i-- > 0;) {
      const int patch = i / (kPairs * 4);
      const int pair = i / 4 % kPairs;
      sums[patch][pair][i % 4] =
          patch > 0 ? sums[max(patch - 1, 0)][pair][i % 4] : bias[2 * pair + i % 2];
    }
#pragma unroll
    for (int down = 0; down < kSide; ++down, line += lineBytes) {
      uint4 inputs[2][2];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        inputs[i / 2][i % 2] = loadShared(line + strips[i / 2].offset + i % 2 * further);
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        const auto rowOf = [&](int row) {
          return uint2{wordOf(inputs[row][0], pair) ^ zero, wordOf(inputs[row][1], pair) ^ zero};
        };
        const uint2 upper = rowOf(0);
        const uint2 lower = rowOf(1);
#pragma unroll
        for (int patch = 0; patch < kOpen; ++patch)
          multiplyAdd(sums[patch][pair], upper, lower, columns[patch * kSide + down][pair]);
      }
    }
    if (top < 0) continue;
    float values[2][kPackSize];
#pragma unroll
    for (int i = 0; i < 2 * kPackSize; ++i)
      values[i / kPackSize][i % kPackSize] =
          sums[kOpen - 1][i % kPackSize / 2][i / kPackSize * 2 + i % 2];
    finishPixels(
        results, arguments.finishesQuickly, values, [&](int i) { return top < strips[i].rows; },
        [&](int i) {
          Destination moved = strips[i].destination;
          moved.output += top * results.output.strides.axes[kHeight];
          moved.residual += top * results.residual.strides.axes[kHeight];
          return moved;
        });
  }
}

WeightPacking pairedWeights(const Geometry& geometry) {
  const int64_t channels = geometry.outputChannels;
  const int64_t taps = geometry.taps();
  const auto pack = [=](const float* weights, void* packed) {
    auto* halves = static_cast<__half*>(packed);
    std::fill_n(halves, 2 * channels * taps, __half{});
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t first = (channel / kVectorChannels * 2 + channel % 2) * taps;
      for (int64_t tap = 0; tap < taps; ++tap)
        halves[(first + tap) * kVectorChannels + channel % kVectorChannels] =
            __float2half_rn(*weights++);
    }
  };
  return {"paired taps", 2 * channels * taps * sizeof(__half), pack};
}

// The least multiple of a patch's side that cuts `size` into pieces of at most `most`.
int evenPieceOf(int size, int most) {
  return divideUp(divideUp(size, divideUp(size, most)), kSide) * kSide;
}

}  // namespace

Variants depthwiseProductVariants(const Gpu& gpu, const Geometry& geometry) {
  const int taps = geometry.axes[kWidth].taps;
  const auto suits = [&](const ConvolutionAxis& axis) {
    return axis.taps == taps && axis.stride == 1 && axis.dilation == 1;
  };
  if (!geometry.isDepthwise() || geometry.inputType != ElementType::Float16 ||
      !geometry.readsVectors() || !geometry.input.areForward() || (taps != 5 && taps != 7) ||
      !suits(geometry.axes[kHeight]) || !suits(geometry.axes[kWidth])) {
    return {};
  }
  const HaloWishes wishes{.slabs = divideUp(geometry.outputChannels, kWarps * kVectorChannels),
                          .slabVectors = kWarps,
                          .pitch = kPitch};
  const int columns = evenPieceOf(geometry.axes[kWidth].output, kStrips * kSide);
  const int images = std::min(kStrips * kSide / columns, geometry.batch);
  const auto kernel = taps == 7 ? depthwiseProducts<7> : depthwiseProducts<5>;
  Variants variants;
  for (const int mostRows : {16, 32, 8}) {
    const HaloTiling tiling = haloTilingOf(
        geometry, wishes, images, evenPieceOf(geometry.axes[kHeight].output, mostRows), columns);
    const std::string name = "depthwise_mma_" + tiling.name();
    if (tiling.stagedBytes() > gpu.sharedBytesPerBlock ||
        std::any_of(variants.begin(), variants.end(),
                    [&](const auto& each) { return each.name == name; })) {
      continue;
    }
    const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
      const Results results = Results::of(geometry, operands, kPackSize);
      const Arguments arguments{tiling,         Divisor(columns / kSide),
                                operands.input, static_cast<const uint4*>(operands.weights),
                                results,        finishesQuickly(results)};
      const LaunchShape shape{dim3(tiling.blocks), dim3(kWarps * kLanes),
                              static_cast<size_t>(tiling.stagedBytes())};
      return launch(gpu, stream, shape, kernel, arguments);
    };
    variants.push_back({name, pairedWeights(geometry), run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
