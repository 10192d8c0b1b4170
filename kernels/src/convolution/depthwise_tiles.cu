// Large depthwise layers in float16. A thread keeps the weights of two channels and the sums of a
// patch of pixels in registers, and reads each input under the patch once, from shared memory.
#include <algorithm>

#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/halo_tiles.cuh"
#include "convolution/quick_finish.cuh"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution {
namespace {

constexpr int kSlabChannels = 32;
constexpr int kSlabLanes = kSlabChannels / 2;
constexpr int kPitch = kSlabChannels * sizeof(__half);
constexpr int kMostThreads = 128;
constexpr int kPatchRows = 2;

struct Arguments {
  HaloTiling tiling;
  Divisor patchesAcross;
  Divisor patchesDown;
  int patches;
  const void* input;
  const float2* weights;
  Results results;
  bool finishesQuickly;
};

template <int kTaps, int kStride, int kColumns>
__device__ __forceinline__ void sumPatch(const char* corner, int rowBytes,
                                         const float2 (&weights)[kTaps * kTaps],
                                         float (&sums)[kPatchRows * kColumns][2]) {
  constexpr int kSpan = (kColumns - 1) * kStride + kTaps;
#pragma unroll
  for (int y = 0; y < (kPatchRows - 1) * kStride + kTaps; ++y) {
#pragma unroll
    for (int x = 0; x < kSpan; ++x) {
      const float2 input =
          __half22float2(*reinterpret_cast<const __half2*>(corner + y * rowBytes + x * kPitch));
#pragma unroll
      for (int pixel = 0; pixel < kPatchRows * kColumns; ++pixel) {
        const int down = y - pixel / kColumns * kStride;
        const int across = x - pixel % kColumns * kStride;
        if (down < 0 || down >= kTaps || across < 0 || across >= kTaps) continue;
        sums[pixel][0] += weights[down * kTaps + across].x * input.x;
        sums[pixel][1] += weights[down * kTaps + across].y * input.y;
      }
    }
  }
}

template <int kTaps, int kStride, int kColumns>
__global__ void __launch_bounds__(kMostThreads, kTaps == 7   ? 3
                                                : kTaps == 5 ? 4
                                                             : 5)
    depthwiseTiles(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(kVectorBytes) char staged[];
  releaseNextKernel();
  const HaloTiling& tiling = arguments.tiling;
  const Results& results = arguments.results;
  const HaloTile tile(tiling);
  const int lane = threadIdx.x % kSlabLanes;
  const int channel = tile.slab * kSlabChannels + 2 * lane;
  const int pairs = results.channels / 2;
  float2 weights[kTaps * kTaps];
#pragma unroll
  for (int tap = 0; tap < kTaps * kTaps; ++tap) {
    weights[tap] = arguments.weights[tap * pairs + min(channel / 2, pairs - 1)];
  }
  float bias[2];
  loadBias(results, channel, bias);
  waitAfterComputing(bias);
  tile.stage(tiling, arguments.input, tile.slab * kPitch / kVectorBytes, sharedAddressOf(staged));
  if (channel >= results.channels) return;

#pragma unroll 1
  for (int patch = threadIdx.x / kSlabLanes; patch < arguments.patches;
       patch += blockDim.x / kSlabLanes) {
    uint32_t index = patch;
    Pixel within{};
    within.at[kWidth] = arguments.patchesAcross.split(index) * kColumns;
    within.at[kHeight] = arguments.patchesDown.split(index) * kPatchRows;
    within.image = index;
    const Pixel first = tile.inOutput(within);
    const int rows = tiling.height.output - first.at[kHeight];
    const int columns = tiling.width.output - first.at[kWidth];
    if (first.image >= tiling.batch || rows <= 0 || columns <= 0) continue;

    float sums[kPatchRows * kColumns][2];
#pragma unroll
    for (int i = 0; i < kPatchRows * kColumns * 2; ++i) sums[i / 2][i % 2] = bias[i % 2];
    sumPatch<kTaps, kStride, kColumns>(
        staged + HaloTile::stagedOffsetOf(tiling, within) + lane * sizeof(__half2),
        tiling.inputColumns.value * kPitch, weights, sums);
    const Destination corner(results, first, channel);
    finishPixels(
        results, arguments.finishesQuickly, sums,
        [&](int i) { return i / kColumns < rows && i % kColumns < columns; },
        [&](int i) {
          const Pixel step{0, {0, i / kColumns, i % kColumns}};
          Destination moved = corner;
          moved.output += results.output.strides.offsetOf(step);
          moved.residual += results.residual.strides.offsetOf(step);
          return moved;
        });
  }
}

struct Instance {
  int taps;
  int stride;
  int columns;  // odd, so that the two patches of a warp lie in different banks
  void (*kernel)(Arguments);
};

template <int kTaps, int kStride, int kColumns>
constexpr Instance instance() {
  return {kTaps, kStride, kColumns, depthwiseTiles<kTaps, kStride, kColumns>};
}

const Instance kInstances[] = {instance<3, 1, 7>(), instance<3, 2, 7>(), instance<5, 1, 7>(),
                               instance<5, 2, 7>(), instance<7, 1, 7>(), instance<7, 2, 7>()};

ConvolutionVariant variantOf(const Gpu& gpu, const Geometry& geometry, const Instance& instance,
                             const HaloTiling& tiling) {
  const int patches = tiling.pixels() / (kPatchRows * instance.columns);
  const Arguments fixed{tiling, Divisor(tiling.columns.value / instance.columns),
                        Divisor(tiling.rows.value / kPatchRows), patches};
  const int turns = divideUp(patches, kMostThreads / kSlabLanes);
  const int threads = divideUp(divideUp(patches, turns), 2) * 2 * kSlabLanes;
  const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
    Arguments arguments = fixed;
    arguments.input = operands.input;
    arguments.weights = static_cast<const float2*>(operands.weights);
    arguments.results = Results::of(geometry, operands, 2);
    arguments.finishesQuickly = finishesQuickly(arguments.results);
    const LaunchShape shape{dim3(tiling.blocks), dim3(threads),
                            static_cast<size_t>(tiling.stagedBytes())};
    return launch(gpu, stream, shape, instance.kernel, arguments);
  };
  return {"depthwise_tile_" + tiling.name(), tapMajorWeights(geometry), run};
}

}  // namespace

Variants depthwiseTileVariants(const Gpu& gpu, const Geometry& geometry) {
  if (!geometry.isDepthwise() || geometry.inputType != ElementType::Float16 ||
      !geometry.readsVectors() || !geometry.input.areForward()) {
    return {};
  }
  Variants variants;
  for (const Instance& instance : kInstances) {
    const auto suits = [&](const ConvolutionAxis& axis) {
      return axis.taps == instance.taps && axis.stride == instance.stride && axis.dilation == 1;
    };
    if (!suits(geometry.axes[kHeight]) || !suits(geometry.axes[kWidth])) continue;
    const HaloWishes wishes{.slabs = divideUp(geometry.outputChannels, kSlabChannels),
                            .slabVectors = kPitch / kVectorBytes,
                            .pitch = kPitch,
                            .rowUnit = kPatchRows,
                            .columnUnit = instance.columns,
                            .pixelUnit = 2 * kPatchRows * instance.columns};
    for (const HaloTiling& tiling : haloTilings(gpu, geometry, wishes)) {
      variants.push_back(variantOf(gpu, geometry, instance, tiling));
    }
  }
  return variants;
}

}  // namespace saker::kernels::convolution
