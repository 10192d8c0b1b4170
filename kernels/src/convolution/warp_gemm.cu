// An implicit GEMM for small problems and for any card with tensor cores. Warps split the sum, and
// add their parts in a fixed order.
#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/moments.cuh"
#include "convolution/results.cuh"
#include "convolution/warp_product.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kMostWarps = 8;
constexpr int kMostSteps = 4;

// A warp's tile has a few blocks of rows and one group of columns. It loads a few steps at a time.
struct Arguments {
  WarpProduct product;
  PixelWalk walk;
  int rows;
  PixelNorm norm;
  float channelShare;
  Results results;
};

// A block is lanes by the warps that split a sum by tiles. Sum is int32_t for 8-bit input.
template <class Sum, int kBlocks, int kSteps, bool kNormalizes = false>
__global__ void __launch_bounds__(kMostWarps* kLanes, kSteps < kMostSteps ? 2 : 1)
    warpGemm(const __grid_constant__ Arguments arguments) {
  constexpr int kRows = 2 * kBlocks;  // of a thread, each with a pack of channels
  constexpr bool kIntegers = std::is_integral_v<Sum>;
  extern __shared__ uint4 partials[];  // [tile][split][row][half of the pack][lane]
  releaseNextKernel();
  const Results& results = arguments.results;
  const int split = threadIdx.y;
  const int splits = blockDim.y;
  uint32_t tile = blockIdx.x * blockDim.z + threadIdx.z;
  const int columnGroup = arguments.product.columnGroups.split(tile);
  const int firstRow = tile * kBlocks * kProductRows + threadIdx.x / 4;
  const int channel = columnGroup * kColumnGroup + threadIdx.x % 4 * kPackSize;
  const auto finishes = [&](int row) {
    return row < kRows && firstRow + 8 * row < arguments.rows && channel < results.channels;
  };
  const auto rowOf = [&](int row) {
    return ProductRow{arguments.walk.locate(firstRow + 8 * row),
                      firstRow + 8 * row < arguments.rows};
  };

  Round<kRows, kSteps> round;
  round.prepare(arguments.product, split * kSteps, columnGroup, rowOf);
  float bias[kPackSize];
  float scales[kPackSize];
  if constexpr (kIntegers) {
    loadBiasAndScales(results, channel, bias, scales);
    computeNow(scales);
  } else {
    loadBias(results, channel, bias);
  }
  Destination destination(results, arguments.walk.locate(firstRow + 8 * split), channel);
  waitAfterComputing(round.weights, round.sources, bias, destination.output, destination.residual);

  round.load();
  Residual<kPackSize> residual;
  if (finishes(split)) residual.load(results, destination);
  Sum sums[kBlocks][kColumnBlocks][4] = {};
  Moments moments[kRows];
  const auto multiply = [&] {
    round.multiply(arguments.product, sums);
#pragma unroll
    for (int i = 0; kNormalizes && i < kSteps * kRows; ++i)
      moments[i % kRows].add(round.pixels[i / kRows][i % kRows]);
  };
  multiply();
#pragma unroll 1
  for (int step = (split + splits) * kSteps; step < arguments.product.steps;
       step += splits * kSteps) {
    round.prepare(arguments.product, step, columnGroup, rowOf);
    round.load();
    multiply();
  }

  auto* tilePartials = reinterpret_cast<Vector<Sum, 4>*>(partials) +
                       threadIdx.z * splits * kRows * 2 * kLanes + threadIdx.x;
#pragma unroll
  for (int i = 0; i < 2 * kRows; ++i) {
    const Sum* first = &sums[i / 4][i % 2 * 2][i / 2 % 2 * 2];
    const Sum* second = &sums[i / 4][i % 2 * 2 + 1][i / 2 % 2 * 2];
    tilePartials[(split * kRows * 2 + i) * kLanes] = {first[0], first[1], second[0], second[1]};
  }
  auto* tileMoments =
      reinterpret_cast<Moments*>(partials + blockDim.z * splits * kRows * 2 * kLanes) +
      threadIdx.z * splits * kRows * kLanes + threadIdx.x;
#pragma unroll
  for (int row = 0; kNormalizes && row < kRows; ++row)
    tileMoments[(split * kRows + row) * kLanes] = moments[row].inQuad();
  if (splits > 1) __syncthreads();

#pragma unroll 1
  for (int row = split; finishes(row); row += splits) {
    if (row != split) {
      destination = Destination(results, arguments.walk.locate(firstRow + 8 * row), channel);
      residual.load(results, destination);
    }
    Sum totals[kPackSize] = {};
    Moments whole;
    if constexpr (!kIntegers && !kNormalizes) {
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) totals[i] = bias[i];
    }
#pragma unroll 2
    for (int part = 0; part < splits; ++part) {
      if constexpr (kNormalizes) {
        const Moments share = tileMoments[(part * kRows + row) * kLanes];
        whole = {whole.sum + share.sum, whole.squares + share.squares};
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Vector<Sum, 4> four = tilePartials[((part * kRows + row) * 2 + half) * kLanes];
#pragma unroll
        for (int i = 0; i < 4; ++i) totals[4 * half + i] += four.words[i];
      }
    }
    const float factor = whole.inverseDeviation(arguments.norm, arguments.channelShare);
    float values[kPackSize];
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      values[i] = static_cast<float>(totals[i]);
      if constexpr (kIntegers) values[i] = values[i] * scales[i] + bias[i];
      if constexpr (kNormalizes) values[i] = values[i] * factor + bias[i];
    }
    if (__builtin_expect(kIntegers ? results.isUsualInBytes : results.isUsual, true)) {
      finishUsual<kIntegers>(results, destination.output, residual, values);
    } else if (kIntegers ? results.isUsual : results.isUsualInBytes) {
      finishUsual<!kIntegers>(results, destination.output, residual, values);
    } else {
      finish(results, destination, residual, values);
    }
  }
}

struct Instance {
  int blocks;
  int steps;
  void (*halves)(Arguments);
  void (*bytes)(Arguments);
  void (*normalizing)(Arguments);
};

template <int kBlocks, int kSteps>
constexpr Instance instance() {
  return {kBlocks, kSteps, warpGemm<float, kBlocks, kSteps>, warpGemm<int32_t, kBlocks, kSteps>,
          warpGemm<float, kBlocks, kSteps, true>};
}

const Instance kInstances[] = {instance<1, 1>(), instance<1, 2>(), instance<1, kMostSteps>(),
                               instance<2, 1>()};

int tilesOf(const Arguments& arguments, const Instance& instance) {
  return divideUp(arguments.rows, instance.blocks * kProductRows) *
         static_cast<int>(arguments.product.columnGroups.value);
}

// How many warps share a tile's sum, or 0 if another instance would do better.
int splitsOf(const Gpu& gpu, const Arguments& arguments, const Instance& instance) {
  const bool tilesFillGpu = tilesOf(arguments, instance) >= kMostWarps * gpu.multiprocessors;
  const int turns = divideUp(arguments.product.steps, instance.steps);
  const int rounds = divideUp(turns, kMostWarps);
  if (instance.blocks > 1) return tilesFillGpu ? 1 : 0;
  if (instance.steps >= 2 * arguments.product.steps || (rounds > 1 && instance.steps < kMostSteps))
    return 0;
  return divideUp(turns, rounds);
}

LaunchShape shapeOf(const Gpu& gpu, const Arguments& arguments, const Instance& instance,
                    int splits) {
  const int tiles = tilesOf(arguments, instance);
  const int tilesPerBlock = std::min(divideUp(tiles, gpu.multiprocessors), kMostWarps / splits);
  const size_t rowBytes =
      kColumnGroup * sizeof(float) + (arguments.norm.applies ? 4 * sizeof(Moments) : 0);
  const size_t tileBytes = instance.blocks * kProductRows * rowBytes;
  return {dim3(divideUp(tiles, tilesPerBlock)), dim3(kLanes, splits, tilesPerBlock),
          tileBytes * splits * tilesPerBlock};
}

}  // namespace

Variants warpGemmVariants(const Gpu& gpu, const Geometry& original) {
  const std::optional<Rewriting> rewriting = inVectors(original);
  if (!rewriting) return {};
  const Geometry& geometry = rewriting->geometry;
  const Arguments fixed{WarpProduct::of(geometry), geometry.outputWalk(), geometry.outputPixels(),
                        geometry.norm, 1.0F / geometry.inputChannels};
  const WeightPacking weights = warpProductWeights(*rewriting);
  Variants variants;
  for (const Instance& instance : kInstances) {
    const int splits = splitsOf(gpu, fixed, instance);
    if (splits == 0) continue;
    const LaunchShape shape = shapeOf(gpu, fixed, instance, splits);
    const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
      Arguments arguments = fixed;
      arguments.product.place(operands);
      arguments.results = Results::of(geometry, operands, kPackSize);
      const auto halves = geometry.norm.applies ? instance.normalizing : instance.halves;
      return launch(gpu, stream, shape, geometry.isQuantized() ? instance.bytes : halves,
                    arguments);
    };
    const std::string name =
        "mma_" + std::to_string(instance.blocks * kProductRows) + "x32x" +
        std::to_string(instance.steps * kFragmentBytes / geometry.inputBytes()) + "_k" +
        std::to_string(splits);
    variants.push_back({name, weights, run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
