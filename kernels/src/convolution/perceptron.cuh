// What the kernels for a perceptron of two layers share: their operands, and how a warp normalises
// 16 rows before the first layer and finishes them after the second.
#pragma once

#include "convolution/quick_finish.cuh"
#include "convolution/weights.hpp"
#include "kernels/mlp.hpp"
#include "zero_vector.cuh"

namespace saker::kernels::convolution {

struct Perceptron {
  MlpProblem problem;
  const __half* input;
  const char* weights[2];
  RowNorm norm;
  Results hidden;
  Results results;

  void place(const MlpOperands& operands) {
    input = static_cast<const __half*>(operands.input);
    for (const int i : {0, 1}) weights[i] = static_cast<const char*>(operands.weights[i]);
    norm = operands.norm;
    hidden = resultsOf(operands.epilogues[0]);
    results = resultsOf(operands.epilogues[1]);
    hidden.output.data = operands.hidden;
    results.output.data = operands.output;
  }

  static Results resultsOf(const Epilogue& epilogue) {
    Results results;
    results.residual.data = epilogue.residual.data;
    results.addsBefore = epilogue.residual.data != nullptr;
    results.bias = epilogue.bias;
    results.activation = epilogue.activation;
    results.a = epilogue.a;
    results.b = epilogue.b;
    return results;
  }
};

// The scales, and then the biases.
__device__ __forceinline__ void loadNormCoefficients(const Perceptron& arguments,
                                                     float* coefficients) {
  const RowNorm& norm = arguments.norm;
  const int inputs = arguments.problem.inputs;
  for (int i = threadIdx.x; norm.applies && i < inputs; i += blockDim.x) {
    coefficients[i] = norm.scale != nullptr ? norm.scale[i] : 1;
    coefficients[inputs + i] = norm.bias != nullptr ? norm.bias[i] : 0;
  }
}

// Two lanes share a row. Sums are of differences from its first element, so that a large mean
// cancels nothing.
template <ElementType kType = ElementType::Float16, class AddressOf>
__device__ __forceinline__ void normalizeRows(const Perceptron& arguments, const void* coefficients,
                                              AddressOf addressOf) {
  const RowNorm& norm = arguments.norm;
  const int inputs = arguments.problem.inputs;
  const int row = threadIdx.x % 16;
  const auto forEachVector = [&](auto visit) {
#pragma unroll 2
    for (int vector = threadIdx.x / 16 % 2; vector * kVectorChannels < inputs; vector += 2) {
      float values[kVectorChannels];
      loadPack(addressOf(row, vector), kType, 0, values);
      visit(vector, values);
    }
  };
  __syncwarp();
  const float origin = norm.subtractsMean ? loadFloat(addressOf(row, 0), kType, 0) : 0;
  float sum = 0;
  float squares = 0;
  forEachVector([&](int /*vector*/, float(&values)[kVectorChannels]) {
#pragma unroll
    for (const float value : values) {
      sum += value - origin;
      squares += (value - origin) * (value - origin);
    }
  });
  __syncwarp();
  const float share = 1.0F / inputs;
  const float shift = norm.subtractsMean ? (sum + __shfl_xor_sync(~0U, sum, 16)) * share : 0;
  const float variance = (squares + __shfl_xor_sync(~0U, squares, 16)) * share - shift * shift;
  const float factor = rsqrtf(atLeast(variance, 0) + norm.epsilon);
  const float offset = -(origin + shift) * factor;
  forEachVector([&](int vector, float(&values)[kVectorChannels]) {
    float scale[kVectorChannels];
    float bias[kVectorChannels];
    loadPack(coefficients, ElementType::Float32, vector * kVectorChannels, scale);
    loadPack(coefficients, ElementType::Float32, inputs + vector * kVectorChannels, bias);
#pragma unroll
    for (int i = 0; i < kVectorChannels; ++i)
      values[i] = (values[i] * factor + offset) * scale[i] + bias[i];
    storePack(addressOf(row, vector), kType, 0, values);
  });
}

// Of each 32 hidden units a lane has a pack of 8 neighbours, in two rows. Where they are shown, it
// moves these to and from memory.
struct HiddenPack {
  int firstRow;
  int unit;

  __device__ __forceinline__ HiddenPack(int upperRow, int group)
      : firstRow(upperRow), unit(group * kColumnGroup + threadIdx.x % 4 * kPackSize) {}

  __device__ __forceinline__ bool has(const MlpProblem& problem, int row) const {
    return firstRow + 8 * row < problem.rows && unit < problem.hidden;
  }

  __device__ __forceinline__ const uint4* residualAt(const Perceptron& arguments, int row) const {
    return reinterpret_cast<const uint4*>(
        static_cast<const __half*>(arguments.hidden.residual.data) +
        int64_t{firstRow + 8 * row} * arguments.problem.residualPitch + unit);
  }

  __device__ __forceinline__ void load(const Perceptron& arguments, uint4 (&residual)[2]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const bool adds = arguments.hidden.addsBefore && has(arguments.problem, row);
      // A load with a condition would be waited for at once.
      residual[row] = __ldcg(adds ? residualAt(arguments, row) : &kZeroVector);
    }
  }

  // `sums` and `words` are in the order of the products.
  template <ElementType kType = ElementType::Float16>
  __device__ __forceinline__ static void add(const uint4 (&residual)[2], float* sums) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float added[kPackSize];
      unpackAs(kType, residual[row], added);
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) sums[i / 2 * 4 + 2 * row + i % 2] += added[i];
    }
  }

  __device__ __forceinline__ void store(const Perceptron& arguments, const uint32_t* words) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      __half* to = static_cast<__half*>(arguments.hidden.output.data) +
                   int64_t{firstRow + 8 * row} * arguments.problem.hiddenPitch + unit;
      if (has(arguments.problem, row))
        *reinterpret_cast<uint4*>(to) = {words[row], words[2 + row], words[4 + row],
                                         words[6 + row]};
    }
  }

  // All of both rows, by the four lanes that share them.
  __device__ __forceinline__ static void prefetchResidual(const Perceptron& arguments,
                                                          int upperRow) {
    constexpr int kLineHalves = 64;
    HiddenPack line(upperRow, 0);
#pragma unroll 1
    for (line.unit = threadIdx.x % 4 * kLineHalves;
         arguments.hidden.addsBefore && line.has(arguments.problem, 0);
         line.unit += 4 * kLineHalves) {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        if (line.has(arguments.problem, row))
          asm volatile("prefetch.global.L2 [%0];" ::"l"(line.residualAt(arguments, row)));
      }
    }
  }
};

// A lane has two rows, and of each 32 outputs a pack of 8 neighbours.
template <int kOutputs, ElementType kType = ElementType::Float16>
struct PerceptronOutputs {
  static constexpr int kPacks = kOutputs / kColumnGroup;
  float sums[kOutputs / 2];
  int firstRow;

  __device__ __forceinline__ float& at(int row, int pack, int element) {
    return sums[16 * pack + 4 * (element / 2) + 2 * row + element % 2];
  }
  __device__ __forceinline__ static int channelOf(int pack) {
    return pack * kColumnGroup + threadIdx.x % 4 * kPackSize;
  }
  __device__ __forceinline__ bool has(const MlpProblem& problem, int row, int pack) const {
    return firstRow + 8 * row < problem.rows && channelOf(pack) < problem.outputs;
  }
  __device__ __forceinline__ const uint4* residualAt(const Perceptron& arguments, int row,
                                                     int pack) const {
    const int64_t offset =
        int64_t{firstRow + 8 * row} * arguments.problem.residualPitch + channelOf(pack);
    return reinterpret_cast<const uint4*>(
        static_cast<const __half*>(arguments.results.residual.data) + offset);
  }

  __device__ __forceinline__ void prefetchResidual(const Perceptron& arguments) const {
#pragma unroll
    for (int i = 0; i < 2 * kPacks; ++i) {
      if (arguments.results.addsBefore && has(arguments.problem, i % 2, i / 2)) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(residualAt(arguments, i % 2, i / 2)));
      }
    }
  }

  // From the bias and the residual, or from zeros where another block `owns` the rows.
  __device__ __forceinline__ void start(const Perceptron& arguments, bool owns = true) {
    const Results& results = arguments.results;
    uint4 residual[kPacks][2];
    float4 quads[kPacks][2];
#pragma unroll
    for (int i = 0; i < 2 * kPacks; ++i) {
      const bool adds = owns && results.addsBefore && has(arguments.problem, i % 2, i / 2);
      residual[i / 2][i % 2] = *(adds ? residualAt(arguments, i % 2, i / 2) : &kZeroVector);
      const bool isBiased =
          owns && results.bias != nullptr && channelOf(i / 2) < arguments.problem.outputs;
      const void* quad = results.bias + channelOf(i / 2) + i % 2 * 4;
      quads[i / 2][i % 2] = *static_cast<const float4*>(isBiased ? quad : &kZeroVector);
    }
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      const auto& [low, high] = quads[pack];
      const float bias[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        float added[kPackSize];
        unpackAs(kType, residual[pack][row], added);
#pragma unroll
        for (int i = 0; i < kPackSize; ++i) at(row, pack, i) = bias[i] + added[i];
      }
    }
  }

  __device__ __forceinline__ void store(const Perceptron& arguments) {
    withQuickActivation<kType>(arguments.results, [&](auto function) {
#pragma unroll
      for (int i = 0; i < kOutputs / 2; ++i) sums[i] = function(sums[i]);
    });
#pragma unroll
    for (int i = 0; i < 2 * kPacks; ++i) {
      float values[kPackSize];
#pragma unroll
      for (int element = 0; element < kPackSize; ++element)
        values[element] = at(i / kPacks, i % kPacks, element);
      const int64_t offset = int64_t{firstRow + i / kPacks * 8} * arguments.problem.outputPitch +
                             channelOf(i % kPacks);
      if (has(arguments.problem, i / kPacks, i % kPacks))
        storePack(arguments.results.output.data, kType, offset, values);
    }
  }
};

}  // namespace saker::kernels::convolution
