// Depthwise 5x5 and 7x7 layers on tensor cores. A row of the product is a patch of 2x2 pixels, and
// its columns are those pixels in two channels. An instruction takes one line of eight inputs under
// the patch, with weights that are zero outside each pixel's window and across the channels. A warp
// has four channels and 16 strips of patches, which it walks down, so that it reads a line once. It
// leaves its results where their inputs were, and the block stores them in whole sectors.
#include <algorithm>
#include <cmath>

#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/halo_tiles.cuh"
#include "convolution/quick_finish.cuh"
#include "convolution/warp_product.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kSlabVectors = 4;
constexpr int kWarpChannels = 4;
constexpr int kPairs = kWarpChannels / 2;
constexpr int kSlabChannels = kSlabVectors * kVectorChannels;
constexpr int kThreads = kSlabChannels / kWarpChannels * kLanes;
constexpr int kPitch =
    (kSlabVectors + 1) * kVectorBytes;  // keeps neighbouring pixels in other banks
constexpr int kSide = 2;                // of a patch
constexpr int kStrips = 16;

struct Arguments {
  HaloTiling tiling;
  Divisor stripsAcross;
  const void* input;
  const uint2* weights;  // [warp's channels][channel of the pair][tap], with zeros for the other
  Results results;
};

// Which of Arguments::weights has a tap for the even or the odd ones of a warp's channels.
__host__ __device__ constexpr int vectorOf(int warp, int odd, int tap, int taps) {
  return (warp * 2 + odd) * taps + tap;
}

// In 16-bit elements.
__host__ __device__ constexpr int weightOf(int channel, int tap, int taps) {
  return vectorOf(channel / kWarpChannels, channel % 2, tap, taps) * kWarpChannels +
         channel % kWarpChannels;
}

// One of a lane's two rows of the product.
struct Strip {
  char* first;  // of its inputs, for the warp's channels
  bool exists;

  __device__ __forceinline__ Strip(const Arguments& arguments, char* staged, uint32_t index) {
    Pixel within{};
    within.at[kWidth] = arguments.stripsAcross.split(index) * kSide;
    exists = index < arguments.tiling.images;
    within.image = exists ? index : 0;
    // One that does not exist reads the spare vectors, which no lane writes.
    first = staged + HaloTile::stagedOffsetOf(arguments.tiling, within) +
            (exists ? threadIdx.x / kLanes * sizeof(uint2) : kSlabVectors * kVectorBytes);
  }
};

__device__ __forceinline__ bool hasBFloatNan(const uint4& bits) {
  const auto carries = [](uint32_t pair) { return (pair & 0x7FFF7FFF) + 0x007F007F; };
  return ((carries(bits.x) | carries(bits.y) | carries(bits.z) | carries(bits.w)) & 0x80008000) !=
         0;
}

// The zero weights spread a NaN, and make one of an infinity. FP16 runs such a frame again in
// float32. BF16 does not, so a plain loop redoes these channels of a pixel.
__device__ __noinline__ void redoInBFloat(const Arguments& arguments, Pixel pixel, int first) {
  constexpr ElementType kType = ElementType::BFloat16;
  const HaloTiling& tiling = arguments.tiling;
  const Results& results = arguments.results;
  const int taps = tiling.width.taps;
#pragma unroll 1
  for (int channel = first; channel < first + kVectorChannels; ++channel) {
    float sum[1];
    loadBias(results, channel, sum);
#pragma unroll 1
    for (int tap = 0; tap < taps * taps; ++tap) {
      const int y = pixel.at[kHeight] - tiling.height.pad + tap / taps;
      const int x = pixel.at[kWidth] - tiling.width.pad + tap % taps;
      if (y < 0 || y >= tiling.height.input || x < 0 || x >= tiling.width.input) continue;
      const int vector = tiling.strides.offsetOf({pixel.image, {0, y, x}});
      sum[0] += loadFloat(arguments.input, kType, vector * kVectorChannels + channel) *
                loadFloat(arguments.weights, kType, weightOf(channel, tap, taps * taps));
    }
    withQuickActivation<kType>(results, [&](auto function) { sum[0] = function(sum[0]); });
    storeFloat(results.output.data, kType, Destination(results, pixel, channel).output, sum[0]);
  }
}

template <ElementType kType>
__device__ __forceinline__ void storeTile(const Arguments& arguments, const HaloTile& tile,
                                          const char* staged) {
  const HaloTiling& tiling = arguments.tiling;
  const Results& results = arguments.results;
  constexpr int kLineThreads = kStrips * kSide * kSlabVectors;
  uint32_t image = threadIdx.x % kLineThreads / kSlabVectors;
  Pixel within{};
  within.at[kWidth] = tiling.columns.split(image);
  within.at[kHeight] = threadIdx.x / kLineThreads;
  within.image = image;
  const int vector = threadIdx.x % kSlabVectors;
  const int channel = tile.slab * kSlabChannels + vector * kVectorChannels;
  const Pixel first = tile.inOutput(within);
  if (within.image >= tiling.images || first.image >= tiling.batch ||
      first.at[kWidth] >= tiling.width.output || channel >= results.channels) {
    return;
  }
  const char* from = staged + HaloTile::stagedOffsetOf(tiling, within) + vector * kVectorBytes;
  uint16_t* to =
      static_cast<uint16_t*>(results.output.data) + Destination(results, first, channel).output;
  const int rows =
      min(tiling.rows.value - within.at[kHeight], tiling.height.output - first.at[kHeight]);
#pragma unroll 2
  for (int row = 0; row < rows; row += kThreads / kLineThreads) {
    const auto* values =
        reinterpret_cast<const uint16_t*>(from + row * tiling.inputColumns.value * kPitch);
    const uint4 bits = *reinterpret_cast<const uint4*>(values);
    if (kType == ElementType::BFloat16 && __builtin_expect(hasBFloatNan(bits), false)) {
      redoInBFloat(arguments, {first.image, {0, first.at[kHeight] + row, first.at[kWidth]}},
                   channel);
      continue;
    }
    uint16_t* pixel = to + row * results.output.strides.axes[kHeight];
    if (__builtin_expect(results.output.inPacks, true)) {
      *reinterpret_cast<uint4*>(pixel) = bits;
      continue;
    }
#pragma unroll 1
    for (int i = 0; i < kVectorChannels; ++i) pixel[i * results.output.strides.channel] = values[i];
  }
}

template <ElementType kType, int kTaps>
__global__ void __launch_bounds__(kThreads, kTaps == 7 ? 2 : 3)
    depthwiseProducts(const __grid_constant__ Arguments arguments) {
  constexpr int kLines = kTaps + 1;      // under a patch
  constexpr int kOpen = kLines / kSide;  // patches of a strip that a line lies under
  extern __shared__ __align__(kVectorBytes) char staged[];
  releaseNextKernel();
  const HaloTiling& tiling = arguments.tiling;
  const Results& results = arguments.results;
  const HaloTile tile(tiling);
  const int group = threadIdx.x % kLanes / 4;
  const int place = threadIdx.x % 4;
  const int channel = min(tile.slab * kSlabChannels + threadIdx.x / kLanes * kWarpChannels,
                          results.channels - kWarpChannels);

  uint2 weights[kLines][2];
#pragma unroll
  for (int i = 0; i < 2 * kLines; ++i) {
    const uint32_t down = i / 2 - group / (2 * kSide);
    const uint32_t across = place + i % 2 * 4 - group / 2 % kSide;
    const int at =
        vectorOf(channel / kWarpChannels, group % 2, down * kTaps + across, kTaps * kTaps);
    weights[i / 2][i % 2] = down < kTaps && across < kTaps ? arguments.weights[at] : uint2{};
  }
  float bias[kWarpChannels];
  loadBias(results, channel, bias);
  const Strip strips[] = {{arguments, staged, group + 0U}, {arguments, staged, group + 8U}};
  waitAfterComputing(bias);
  tile.stage(tiling, arguments.input, tile.slab * kSlabVectors, sharedAddressOf(staged));

  uint2 columns[kLines][kPairs];
#pragma unroll
  for (int line = 0; line < kLines; ++line) {
    columns[line][0] = asOperand(uint2{weights[line][0].x, weights[line][1].x});
    columns[line][1] = asOperand(uint2{weights[line][0].y, weights[line][1].y});
  }
  // Beyond the last input of the patch the weights are zeros, so any number will do.
  const int further = (min(place + 4, kTaps) - place) * kPitch;
  const int lineBytes = tiling.inputColumns.value * kPitch;
  const int resultOffset = place / kSide * lineBytes + place % kSide * kPitch;
  int line = place * kPitch;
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
    uint2 inputs[kSide][2][2];
#pragma unroll
    for (int i = 0; i < 4 * kSide; ++i) {
      inputs[i / 4][i / 2 % 2][i % 2] = *reinterpret_cast<const uint2*>(
          strips[i / 2 % 2].first + line + i / 4 * lineBytes + i % 2 * further);
    }
    line += kSide * lineBytes;
#pragma unroll
    for (int i = 0; i < kSide * kPairs; ++i) {
      const int down = i / kPairs;
      const int pair = i % kPairs;
      const auto rowOf = [&](const uint2(&both)[2]) {
        return asOperand(pair == 0 ? uint2{both[0].x, both[1].x} : uint2{both[0].y, both[1].y});
      };
      const uint2 upper = rowOf(inputs[down][0]);
      const uint2 lower = rowOf(inputs[down][1]);
#pragma unroll
      for (int patch = kOpen - 1; patch >= 0; --patch)
        multiplyAdd<kType>(sums[patch][pair], upper, lower, columns[patch * kSide + down][pair]);
    }
    if (top < 0) continue;
    float(&done)[kPairs][4] = sums[kOpen - 1];
    if (results.activation != Activation::None) {
      withQuickActivation<kType>(results, [&](auto function) {
#pragma unroll
        for (int i = 0; i < kPairs * 4; ++i) done[i / 4][i % 4] = function(done[i / 4][i % 4]);
      });
    }
    __syncwarp();
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      if (!strips[row].exists) continue;
      *reinterpret_cast<uint2*>(strips[row].first + top * lineBytes + resultOffset) = {
          packAs(kType, done[0][2 * row], done[0][2 * row + 1]),
          packAs(kType, done[1][2 * row], done[1][2 * row + 1])};
    }
  }
  __syncthreads();
  storeTile<kType>(arguments, tile, staged);
}

template <ElementType kType>
auto kernelFor(int taps) {
  return taps == 7 ? depthwiseProducts<kType, 7> : depthwiseProducts<kType, 5>;
}

WeightPacking pairedWeights(const Geometry& geometry) {
  const int channels = geometry.outputChannels;
  const int taps = geometry.taps();
  const bool inHalf = geometry.inputType == ElementType::Float16;
  const auto pack = [=](const float* weights, void* packed) {
    auto* bits = static_cast<uint16_t*>(packed);
    std::fill_n(bits, 2 * channels * taps, 0);
    for (int i = 0; i < channels * taps; ++i) {
      bits[weightOf(i / taps, i % taps, taps)] =
          inHalf ? __half_as_ushort(__float2half_rn(weights[i])) : bfloatBits(weights[i]);
    }
  };
  return {inHalf ? "taps of two pairs" : "taps of two pairs in BF16",
          2 * channels * taps * sizeof(uint16_t), pack};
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
  if (geometry.outputType != geometry.inputType || geometry.residualType ||
      !hasQuickForm(geometry.activation) || !geometry.isDepthwise() ||
      !hasSixteenBits(geometry.inputType) || !geometry.readsVectors() ||
      !geometry.input.areForward() || (taps != 5 && taps != 7) || !suits(geometry.axes[kHeight]) ||
      !suits(geometry.axes[kWidth])) {
    return {};
  }
  const HaloWishes wishes{.slabs = divideUp(geometry.outputChannels, kSlabChannels),
                          .slabVectors = kSlabVectors,
                          .pitch = kPitch};
  const int columns = evenPieceOf(geometry.axes[kWidth].output, kStrips * kSide);
  const int images = std::min(kStrips * kSide / columns, geometry.batch);
  const auto kernel = geometry.inputType == ElementType::Float16
                          ? kernelFor<ElementType::Float16>(taps)
                          : kernelFor<ElementType::BFloat16>(taps);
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
      const Arguments arguments{tiling, Divisor(columns / kSide), operands.input,
                                static_cast<const uint2*>(operands.weights),
                                Results::of(geometry, operands, kPackSize)};
      const LaunchShape shape{dim3(tiling.blocks), dim3(kThreads),
                              static_cast<size_t>(tiling.stagedBytes())};
      return launch(gpu, stream, shape, kernel, arguments);
    };
    variants.push_back({name, pairedWeights(geometry), run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
