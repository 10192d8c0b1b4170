// An implicit GEMM for small problems and for any card with tensor cores. Operands go from global
// memory straight into the registers that mma.sync reads, which is the shortest way from one
// kernel's result to the next one's. Warps split the sum, and add their parts in a fixed order.
#include <algorithm>

#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/results.cuh"
#include "convolution/rewriting.hpp"
#include "convolution/weights.hpp"
#include "mma.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kWarpSize = 32;
constexpr int kMostWarps = 8;
constexpr int kMostSteps = 4;
constexpr int kBlockRows = 16;
constexpr int kColumnBlocks = kColumnGroup / 8;

// A warp's tile has a few blocks of rows and one group of columns. It loads a few steps at a time.
struct Arguments {
  ConvolutionAxis axes[kAxes];
  Strides strides;  // in vectors
  PixelWalk walk;
  int rows;
  int steps;
  Divisor columnGroups;
  Divisor piecesPerTap;
  PixelWalk taps;
  bool signedBytes;
  const uint4* input;
  const uint4* weights;
  Results results;
};

// What a thread needs for some steps, all known before the input is.
template <int kRows, int kSteps>
struct Round {
  uint4 weights[kSteps][kColumnBlocks];
  int offsets[kSteps][kRows];  // into the input; negative in the padding

  __device__ __forceinline__ void prepare(const Arguments& arguments, int firstStep, int firstRow,
                                          int columnGroup) {
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      const int step = firstStep + i;
      const bool exists = step < arguments.steps;
      const uint4* from =
          arguments.weights + threadIdx.x +
          (int64_t{columnGroup} * arguments.steps + step) * kColumnBlocks * kWarpSize;
#pragma unroll
      for (int block = 0; block < kColumnBlocks; ++block) {
        weights[i][block] = exists ? from[block * kWarpSize] : uint4{};
      }
      uint32_t piece = step * 4 + threadIdx.x % 4;
      const int vector = arguments.piecesPerTap.split(piece);
      const Pixel tap = arguments.taps.locate(piece);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        Pixel pixel = arguments.walk.locate(firstRow + 8 * row);
        bool inside = tap.image == 0 && firstRow + 8 * row < arguments.rows;
#pragma unroll
        for (int axis = 0; axis < kAxes; ++axis) {
          const ConvolutionAxis& along = arguments.axes[axis];
          pixel.at[axis] =
              pixel.at[axis] * along.stride + tap.at[axis] * along.dilation - along.pad;
          inside &= static_cast<uint32_t>(pixel.at[axis]) < along.input;
        }
        offsets[i][row] = inside ? arguments.strides.offsetOf(pixel) + vector : -1;
      }
    }
  }

  template <class Sum>
  __device__ __forceinline__ void multiply(const Arguments& arguments,
                                           Sum (&sums)[kRows / 2][kColumnBlocks][4]) const {
    uint4 pixels[kSteps][kRows];
#pragma unroll
    for (int i = 0; i < kSteps * kRows; ++i) {
      const int offset = offsets[i / kRows][i % kRows];
      pixels[i / kRows][i % kRows] = offset >= 0 ? arguments.input[offset] : uint4{};
    }
    const auto multiplyWith = [&](auto instruction) {
#pragma unroll
      for (int half = 0; half < 2 * kSteps; ++half) {
#pragma unroll
        for (int i = 0; i < kRows / 2 * kColumnBlocks; ++i) {
          const int rows = i / kColumnBlocks;
          const int block = i % kColumnBlocks;
          instruction(sums[rows][block], halfOf(pixels[half / 2][2 * rows], half % 2),
                      halfOf(pixels[half / 2][2 * rows + 1], half % 2),
                      halfOf(weights[half / 2][block], half % 2));
        }
      }
    };
    if constexpr (std::is_floating_point_v<Sum>) {
      multiplyWith([](auto&&... operands) { multiplyAdd(operands...); });
    } else if (arguments.signedBytes) {
      multiplyWith([](auto&&... operands) { multiplyAddBytes<true>(operands...); });
    } else {
      multiplyWith([](auto&&... operands) { multiplyAddBytes<false>(operands...); });
    }
  }
};

// A block is lanes by the warps that split a sum by tiles. Sum is int32_t for 8-bit input.
template <class Sum, int kBlocks, int kSteps>
__global__ void __launch_bounds__(kMostWarps* kWarpSize, 2)
    warpGemm(const __grid_constant__ Arguments arguments) {
  constexpr int kRows = 2 * kBlocks;  // of a thread, each with a pack of channels
  constexpr bool kIntegers = std::is_integral_v<Sum>;
  extern __shared__ uint4 partials[];  // [tile][split][row][half of the pack][lane]
  releaseNextKernel();
  const Results& results = arguments.results;
  const int split = threadIdx.y;
  const int splits = blockDim.y;
  uint32_t tile = blockIdx.x * blockDim.z + threadIdx.z;
  const int columnGroup = arguments.columnGroups.split(tile);
  const int firstRow = tile * kBlocks * kBlockRows + threadIdx.x / 4;
  const int channel = columnGroup * kColumnGroup + threadIdx.x % 4 * kPackSize;
  const auto finishes = [&](int row) {
    return row < kRows && firstRow + 8 * row < arguments.rows && channel < results.channels;
  };

  Round<kRows, kSteps> round;
  round.prepare(arguments, split * kSteps, firstRow, columnGroup);
  float bias[kPackSize];
  float scales[kPackSize];
  if constexpr (kIntegers) {
    loadBiasAndScales(results, channel, bias, scales);
    computeNow(scales);
  } else {
    loadBias(results, channel, bias);
  }
  Destination destination(results, arguments.walk.locate(firstRow + 8 * split), channel);
  waitAfterComputing(round.weights, round.offsets, bias, destination.output, destination.residual);

  Residual<kPackSize> residual;
  if (finishes(split)) residual.load(results, destination);
  Sum sums[kBlocks][kColumnBlocks][4] = {};
  round.multiply(arguments, sums);
#pragma unroll 1
  for (int step = (split + splits) * kSteps; step < arguments.steps; step += splits * kSteps) {
    round.prepare(arguments, step, firstRow, columnGroup);
    round.multiply(arguments, sums);
  }

  auto* tilePartials = reinterpret_cast<Vector<Sum, 4>*>(partials) +
                       threadIdx.z * splits * kRows * 2 * kWarpSize + threadIdx.x;
#pragma unroll
  for (int i = 0; i < 2 * kRows; ++i) {
    const Sum* first = &sums[i / 4][i % 2 * 2][i / 2 % 2 * 2];
    const Sum* second = &sums[i / 4][i % 2 * 2 + 1][i / 2 % 2 * 2];
    tilePartials[(split * kRows * 2 + i) * kWarpSize] = {first[0], first[1], second[0], second[1]};
  }
  if (splits > 1) __syncthreads();

#pragma unroll 1
  for (int row = split; finishes(row); row += splits) {
    if (row != split) {
      destination = Destination(results, arguments.walk.locate(firstRow + 8 * row), channel);
      residual.load(results, destination);
    }
    Sum totals[kPackSize] = {};
    if constexpr (!kIntegers) {
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) totals[i] = bias[i];
    }
#pragma unroll 2
    for (int part = 0; part < splits; ++part) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Vector<Sum, 4> four = tilePartials[((part * kRows + row) * 2 + half) * kWarpSize];
#pragma unroll
        for (int i = 0; i < 4; ++i) totals[4 * half + i] += four.words[i];
      }
    }
    float values[kPackSize];
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      values[i] = static_cast<float>(totals[i]);
      if constexpr (kIntegers) values[i] = values[i] * scales[i] + bias[i];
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
};

template <int kBlocks, int kSteps>
constexpr Instance instance() {
  return {kBlocks, kSteps, warpGemm<float, kBlocks, kSteps>, warpGemm<int32_t, kBlocks, kSteps>};
}

const Instance kInstances[] = {instance<1, 1>(), instance<1, 2>(), instance<1, kMostSteps>(),
                               instance<2, 1>()};

Arguments argumentsOf(const Geometry& geometry) {
  Arguments arguments{};
  std::copy_n(geometry.axes, kAxes, arguments.axes);
  const int vectorChannels = kVectorBytes / geometry.inputBytes();
  arguments.strides.image = geometry.input.image / vectorChannels;
  arguments.signedBytes = geometry.inputType == ElementType::Int8;
  for (int axis = 0; axis < kAxes; ++axis) {
    arguments.strides.axes[axis] = geometry.input.axes[axis] / vectorChannels;
    arguments.walk.sizes[axis] = Divisor(geometry.axes[axis].output);
    arguments.taps.sizes[axis] = Divisor(geometry.axes[axis].taps);
  }
  arguments.rows = geometry.outputPixels();
  arguments.steps = divideUp(int64_t{geometry.taps()} * geometry.pixelBytes(), kFragmentBytes);
  arguments.columnGroups = Divisor(divideUp(geometry.outputChannels, kColumnGroup));
  arguments.piecesPerTap = Divisor(geometry.inputChannels / vectorChannels);
  return arguments;
}

int tilesOf(const Arguments& arguments, const Instance& instance) {
  return divideUp(arguments.rows, instance.blocks * kBlockRows) *
         static_cast<int>(arguments.columnGroups.value);
}

// How many warps share a tile's sum, or 0 if another instance would do better.
int splitsOf(const Gpu& gpu, const Arguments& arguments, const Instance& instance) {
  const bool tilesFillGpu = tilesOf(arguments, instance) >= kMostWarps * gpu.multiprocessors;
  const int turns = divideUp(arguments.steps, instance.steps);
  const int rounds = divideUp(turns, kMostWarps);
  if (instance.blocks > 1) return tilesFillGpu ? 1 : 0;
  if (instance.steps >= 2 * arguments.steps || (rounds > 1 && instance.steps < kMostSteps))
    return 0;
  return divideUp(turns, rounds);
}

LaunchShape shapeOf(const Gpu& gpu, const Arguments& arguments, const Instance& instance,
                    int splits) {
  const int tiles = tilesOf(arguments, instance);
  const int tilesPerBlock = std::min(divideUp(tiles, gpu.multiprocessors), kMostWarps / splits);
  const size_t tileBytes = instance.blocks * kBlockRows * kColumnGroup * sizeof(float);
  return {dim3(divideUp(tiles, tilesPerBlock)), dim3(kWarpSize, splits, tilesPerBlock),
          tileBytes * splits * tilesPerBlock};
}

}  // namespace

Variants warpGemmVariants(const Gpu& gpu, const Geometry& original) {
  if (!original.suitsTensorCores()) return {};
  const std::optional<Rewriting> groups =
      original.readsVectors() ? std::nullopt : Rewriting::inGroups(original);
  const Rewriting rewriting = groups.value_or(Rewriting{original});
  const Geometry& geometry = rewriting.geometry;
  if (!geometry.readsVectors() || !geometry.input.areForward()) return {};

  const Arguments fixed = argumentsOf(geometry);
  const WeightPacking weights =
      rewriting.weights(fragmentWeights(ProductOrder::tapsInTurn(geometry, kFragmentBytes)));
  Variants variants;
  for (const Instance& instance : kInstances) {
    const int splits = splitsOf(gpu, fixed, instance);
    if (splits == 0) continue;
    const LaunchShape shape = shapeOf(gpu, fixed, instance, splits);
    const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
      Arguments arguments = fixed;
      arguments.input = static_cast<const uint4*>(operands.input);
      arguments.weights = static_cast<const uint4*>(operands.weights);
      arguments.results = Results::of(geometry, operands, kPackSize);
      return launch(gpu, stream, shape, geometry.isQuantized() ? instance.bytes : instance.halves,
                    arguments);
    };
    const std::string name =
        "mma_" + std::to_string(instance.blocks * kBlockRows) + "x32x" +
        std::to_string(instance.steps * kFragmentBytes / geometry.inputBytes()) + "_k" +
        std::to_string(splits);
    variants.push_back({name, weights, run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
