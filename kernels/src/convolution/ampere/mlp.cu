// A perceptron of two layers by mma.sync. A warp has its rows in shared memory, and takes 32 hidden
// units at a time: their sums are activated in registers, and are then the rows of the second
// product. The warps of a block share two stages of weights.
#include <algorithm>

#include "convolution/ampere/stages.cuh"
#include "convolution/families.hpp"
#include "convolution/perceptron.cuh"
#include "launch.cuh"
#include "mma.cuh"

namespace saker::kernels::convolution {
namespace ampere {
namespace {

constexpr int kChunk = 32;  // hidden units, and the inputs of a step
constexpr int kStepBytes = kChunk * sizeof(__half);
constexpr int kMostWarps = 8;

// Shared memory holds each warp's rows as [step][row], the stages, and the norm's coefficients.
struct Arguments : Perceptron {
  int steps;
  int chunks;
  int stageBytes;
  int ringOffset;
  int normOffset;
};

// As many as have the registers.
constexpr int rowBlocksOf(int outputs) { return outputs <= 128 ? 2 : 1; }

#if __CUDA_ARCH__ >= 800
constexpr int kStepVectors = kStepBytes / kVectorBytes;
constexpr int kBlockBytes = kBlockRows * kStepBytes;
constexpr int kChunkBlocks = kChunk / kBlockColumns;

__device__ __forceinline__ void requestWeights(const Arguments& arguments, uint32_t ring,
                                               int chunk) {
  const int firstBytes = arguments.steps * kChunk * kStepBytes;
  const int secondBytes = arguments.stageBytes - firstBytes;
  const auto copy = [](uint32_t to, const char* from, int bytes) {
#pragma unroll 2
    for (int i = threadIdx.x * kVectorBytes; i < bytes; i += blockDim.x * kVectorBytes)
      copyVector(to + i, from + i);
  };
  const uint32_t stage = ring + chunk % 2 * arguments.stageBytes;
  copy(stage, arguments.weights[0] + chunk * firstBytes, firstBytes);
  copy(stage + firstBytes, arguments.weights[1] + chunk * secondBytes, secondBytes);
}

// With zeros up to a whole step.
template <int kRows>
__device__ __forceinline__ void requestRows(const Arguments& arguments, uint32_t rows, int first) {
  const MlpProblem& problem = arguments.problem;
  const int vector = threadIdx.x % kStepVectors;
#pragma unroll
  for (int i = 0; i < kRows; i += kLanes / kStepVectors) {
    const int row = i + threadIdx.x % kLanes / kStepVectors;
    const __half* from = arguments.input + int64_t{first + row} * problem.inputPitch;
    const int width = first + row < problem.rows ? problem.inputs : 0;
#pragma unroll 1
    for (int step = 0; step < arguments.steps; ++step) {
      const int column = step * kChunk + vector * kVectorChannels;
      copyVector(rows + step * kRows * kStepBytes + placeOf<kStepBytes>(row, vector), from + column,
                 column < width);
    }
  }
}

// The sums of two blocks of columns.
__device__ __forceinline__ void multiplyPair(float* sums, const uint4& rows, const uint4& columns) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    multiplyAdd(*reinterpret_cast<float(*)[4]>(sums + 4 * half), uint2{rows.x, rows.z},
                uint2{rows.y, rows.w}, halfOf(columns, half));
  }
}

// A chunk's activated units, as the two slices of the second product's rows.
template <bool kShowsHidden, int kRowBlocks>
__device__ __forceinline__ void computeHidden(const Arguments& arguments, int chunk, int upperRow,
                                              uint32_t rows, uint32_t weights,
                                              uint4 (&hidden)[kRowBlocks][2]) {
  float bias[kChunkBlocks][2];
#pragma unroll
  for (int i = 0; i < 2 * kChunkBlocks; ++i) {
    const int unit = chunk * kChunk + threadIdx.x % 4 * kPackSize + i;
    const float* all = arguments.hidden.bias;
    bias[i / 2][i % 2] = all != nullptr && unit < arguments.problem.hidden ? all[unit] : 0;
  }
  const auto packOf = [&](int block) { return HiddenPack(upperRow + block * kBlockRows, chunk); };
  uint4 residual[kRowBlocks][2];
#pragma unroll
  for (int block = 0; kShowsHidden && block < kRowBlocks; ++block)
    packOf(block).load(arguments, residual[block]);
  float sums[kRowBlocks][4 * kChunkBlocks] = {};
#pragma unroll 1
  for (int step = 0; step < arguments.steps; ++step) {
#pragma unroll
    for (int within = 0; within < kStepBytes; within += kSliceBytes) {
      const uint32_t left = rows + (placeOfRows<kStepBytes>(0) ^ within);
      const uint32_t right = weights + (placeOfColumns<kStepBytes>(0) ^ within);
      const uint4 columns[] = {loadMatrices(right), loadMatrices(right + kBlockBytes)};
#pragma unroll
      for (int block = 0; block < kRowBlocks; ++block) {
        const uint4 inputs = loadMatrices(left + block * kBlockBytes);
        multiplyPair(sums[block], inputs, columns[0]);
        multiplyPair(sums[block] + 8, inputs, columns[1]);
      }
    }
    rows += kRowBlocks * kBlockBytes;
    weights += kChunk * kStepBytes;
  }
  const auto forEachSum = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kRowBlocks * 16; ++i) visit(sums[i / 16][i % 16], i % 16);
  };
  forEachSum([&](float& sum, int i) { sum += bias[i / 4][i % 2]; });
#pragma unroll
  for (int block = 0; kShowsHidden && block < kRowBlocks; ++block)
    HiddenPack::add(residual[block], sums[block]);
  withQuickActivation(arguments.hidden, [&](auto function) {
    forEachSum([&](float& sum, int /*i*/) { sum = function(sum); });
  });
#pragma unroll
  for (int i = 0; i < 2 * kRowBlocks; ++i) {
    const float* eight = sums[i / 2] + i % 2 * 8;
    hidden[i / 2][i % 2] = {packHalves(eight[0], eight[1]), packHalves(eight[2], eight[3]),
                            packHalves(eight[4], eight[5]), packHalves(eight[6], eight[7])};
  }
#pragma unroll
  for (int block = 0; kShowsHidden && block < kRowBlocks; ++block) {
    const auto& [low, high] = hidden[block];
    const uint32_t words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    packOf(block).store(arguments, words);
  }
}
#endif

template <int kOutputs, bool kShowsHidden, int kRowBlocks = rowBlocksOf(kOutputs)>
__global__ void __launch_bounds__(kMostWarps* kLanes)
    perceptron(const __grid_constant__ Arguments arguments) {
#if __CUDA_ARCH__ >= 800
  constexpr int kRows = kRowBlocks * kBlockRows;
  extern __shared__ __align__(kLineBytes) char shared[];
  releaseNextKernel();
  const int warp = threadIdx.x / kLanes;
  const int firstRow = (blockIdx.x * (blockDim.x / kLanes) + warp) * kRows;
  char* rows = shared + warp * arguments.steps * kRows * kStepBytes;
  const uint32_t ring = sharedAddressOf(shared) + arguments.ringOffset;
  requestWeights(arguments, ring, 0);
  waitForEarlierKernels();
  requestRows<kRows>(arguments, sharedAddressOf(rows), firstRow);
  loadNormCoefficients(arguments, reinterpret_cast<float*>(shared + arguments.normOffset));
  PerceptronOutputs<kOutputs> outputs[kRowBlocks];
#pragma unroll
  for (int block = 0; block < kRowBlocks; ++block) {
    outputs[block].firstRow = firstRow + block * kBlockRows + threadIdx.x % kLanes / 4;
    outputs[block].start(arguments);
    if constexpr (kShowsHidden) HiddenPack::prefetchResidual(arguments, outputs[block].firstRow);
  }
  if (arguments.norm.applies) {
    waitForCopies();
    __syncthreads();
#pragma unroll 1
    for (int first = 0; first < kRows; first += kBlockRows) {
      normalizeRows(arguments, shared + arguments.normOffset, [&](int row, int vector) {
        return rows + vector / kStepVectors * kRows * kStepBytes +
               placeOf<kStepBytes>(first + row, vector % kStepVectors);
      });
    }
  }

#pragma unroll 1
  for (int chunk = 0; chunk < arguments.chunks; ++chunk) {
    waitForCopies();
    __syncthreads();
    if (chunk + 1 < arguments.chunks) requestWeights(arguments, ring, chunk + 1);
    const uint32_t stage = ring + chunk % 2 * arguments.stageBytes;
    uint4 hidden[kRowBlocks][2];
    computeHidden<kShowsHidden>(arguments, chunk, outputs[0].firstRow, sharedAddressOf(rows), stage,
                                hidden);
    const uint32_t weights = stage + arguments.steps * kChunk * kStepBytes;
#pragma unroll
    for (int slice = 0; slice < 2; ++slice) {
      const uint32_t first = weights + (placeOfColumns<kStepBytes>(0) ^ slice * kSliceBytes);
#pragma unroll
      for (int pair = 0; pair < kOutputs / 16; ++pair) {
        const uint4 columns = loadMatrices(first + pair * kBlockBytes);
#pragma unroll
        for (int block = 0; block < kRowBlocks; ++block)
          multiplyPair(outputs[block].sums + 8 * pair, hidden[block][slice], columns);
      }
    }
  }
#pragma unroll
  for (auto& block : outputs) block.store(arguments);
#else
  __trap();
#endif
}

struct Instance {
  int outputs;
  void (*kernel)(Arguments);
  void (*showing)(Arguments) = nullptr;
};
const Instance kInstances[] = {{64, perceptron<64, false>, perceptron<64, true>},
                               {96, perceptron<96, false>},
                               {128, perceptron<128, false>, perceptron<128, true>},
                               {192, perceptron<192, false>}};

std::optional<MlpVariant> variantOf(const Gpu& gpu, const MlpProblem& problem,
                                    const Instance& instance, int warps) {
  const int rows = warps * rowBlocksOf(instance.outputs) * kBlockRows;
  Arguments fixed{{problem}, divideUp(problem.inputs, kChunk), divideUp(problem.hidden, kChunk)};
  fixed.stageBytes = (fixed.steps * kChunk + instance.outputs) * kStepBytes;
  fixed.ringOffset = rows * fixed.steps * kStepBytes;
  fixed.normOffset = fixed.ringOffset + 2 * fixed.stageBytes;
  const LaunchShape shape{dim3(divideUp(problem.rows, rows)), dim3(warps * kLanes),
                          fixed.normOffset + problem.inputs * 2 * sizeof(float)};
  if (shape.sharedBytes > static_cast<size_t>(gpu.sharedBytesPerBlock)) return std::nullopt;
  const auto run = [=](const MlpOperands& operands, cudaStream_t stream) {
    Arguments arguments = fixed;
    arguments.place(operands);
    return launch(gpu, stream, shape, problem.showsHidden ? instance.showing : instance.kernel,
                  arguments);
  };
  return MlpVariant{"mma_mlp_" + std::to_string(rows),
                    {blockedWeights(problem.hidden, problem.inputs, problem.weightsByInput, kChunk,
                                    kStepBytes, false),
                     blockedWeights(problem.outputs, problem.hidden, problem.weightsByInput,
                                    instance.outputs, kStepBytes, true)},
                    run};
}

}  // namespace
}  // namespace ampere

std::vector<MlpVariant> ampereMlpVariants(const Gpu& gpu, const MlpProblem& problem) {
  using namespace ampere;
  const Instance& instance =
      *std::find_if(std::begin(kInstances), std::end(kInstances), [&](const Instance& each) {
        return each.outputs >= problem.outputs && (each.showing != nullptr || !problem.showsHidden);
      });
  std::vector<MlpVariant> variants;
  for (const int warps : {4, kMostWarps, 2}) {
    if (auto variant = variantOf(gpu, problem, instance, warps)) variants.push_back(*variant);
  }
  return variants;
}

}  // namespace saker::kernels::convolution
