// Attention in float32, split or rounded to TF32, by mma.sync. A block's warps share the work of
// putting the next keys and values into the format, and leave them in shared memory as the lanes
// will read them.
#include "attention/float_tiles.cuh"

namespace saker::kernels::attention {
namespace {

constexpr int kWarps = kGroupThreads / kLanes;
constexpr int kWarpQueries = 16;

// A tile's keys or values in shared memory, as operands for 8 columns of a product over 32 terms.
//
// Operand 4c + b of the keys has keys 8b to 8b + 7, in the 32 channels from 32c on. Operand 2c + b
// of the values has every second channel of the 16 from 16c + b on, so that a lane's sums of both
// are four neighbouring channels.
template <OperandFormat kFormat, int kWidth>
class OperandTile {
 public:
  using Terms = LaneTerms<kFormat>;
  static constexpr int kOperands = kWidth / 8;
  static constexpr int kVectors = kOperands * Terms::kVectors * kLanes;
  // A warp prepares whole pairs of operands.
  static constexpr int kOwn = (kOperands / 2 + kWarps - 1) / kWarps * 2;
  using Raw = float[kOwn][kLaneTerms];

  __device__ __forceinline__ explicit OperandTile(uint4* memory)
      : lane_(memory + threadIdx.x % kLanes) {}

  __device__ __forceinline__ static void fetchKeys(const FloatHead& keys, int firstKey, Raw& raw) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int operand = firstOwn() + i;
      keys.readTerms(firstKey + operand % 4 * 8 + threadIdx.x % kLanes / 4,
                     operand / 4 * kSplitTerms, raw[i]);
    }
  }

  // A lane's terms are the keys whose scores it holds.
  __device__ __forceinline__ static void fetchValues(const FloatHead& values, int firstKey,
                                                     Raw& raw) {
#pragma unroll
    for (int i = 0; i < kOwn; i += 2) {
#pragma unroll
      for (int term = 0; term < kLaneTerms; ++term) {
        const auto pair = values.read<float2>(firstKey + columnOfSum(term / 2 * 4 + term % 2),
                                              (firstOwn() + i) * 8 + threadIdx.x % kLanes / 4 * 2);
        raw[i][term] = pair.x;
        raw[i + 1][term] = pair.y;
      }
    }
  }

  __device__ __forceinline__ void fill(const Raw& raw) const {
    if (firstOwn() >= kOperands) return;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const Terms terms = Terms::of(raw[i]);
#pragma unroll
      for (int vector = 0; vector < Terms::kVectors; ++vector) {
        const uint32_t(&words)[4] = terms.words[vector];
        at(firstOwn() + i, vector) = {words[0], words[1], words[2], words[3]};
      }
    }
  }

  // With operands 2 * pair and the next.
  __device__ __forceinline__ void multiply(const Terms (&rows)[2], int pair,
                                           float (&sums)[2][4]) const {
    Terms columns[2];
#pragma unroll
    for (int i = 0; i < 2 * Terms::kVectors; ++i) {
      const uint4 bits = at(2 * pair + i % 2, i / 2);
      uint32_t(&words)[4] = columns[i % 2].words[i / 2];
      words[0] = bits.x;
      words[1] = bits.y;
      words[2] = bits.z;
      words[3] = bits.w;
    }
    multiplyTerms(sums, rows, columns);
  }

 private:
  __device__ __forceinline__ static int firstOwn() { return threadIdx.x / kLanes * kOwn; }

  __device__ __forceinline__ uint4& at(int operand, int vector) const {
    return lane_[(operand * Terms::kVectors + vector) * kLanes];
  }

  uint4* lane_;
};

template <OperandFormat kFormat, int kWidth>
__global__ void __launch_bounds__(kGroupThreads, kWidth <= 64 ? 3 : 2)
    attendFloats(const __grid_constant__ FloatArguments arguments) {
#if __CUDA_ARCH__ < 800
  __trap();
#endif
  using Operands = OperandTile<kFormat, kWidth>;
  using Terms = LaneTerms<kFormat>;
  constexpr int kRuns = kWidth / kSplitTerms;
  constexpr int kChannelPairs = Operands::kOperands / 2;
  extern __shared__ uint4 tiles[];
  const auto keysIn = [&](int stage) { return Operands(tiles + 2 * stage * Operands::kVectors); };
  const auto valuesIn = [&](int stage) {
    return Operands(tiles + (2 * stage + 1) * Operands::kVectors);
  };
  const AttentionOperands& operands = arguments.operands;
  const FloatHead keys(operands.key);
  const FloatHead values(operands.value);
  // The warps take turns at being first, so that those of a last, short tile of queries are spread
  // over the multiprocessor's tensor cores.
  const int warp = threadIdx.x / kLanes;
  const int warpQuery = blockIdx.x * kTileRows + (warp + blockIdx.y) % kWarps * kWarpQueries;
  const int firstQuery = warpQuery - warp * kWarpQueries;  // for queryOfRow to add to
  const bool hasQueries = warpQuery < operands.query.sizes[2];
  beginKernel();

  Terms queries[kRuns][2];
  typename Operands::Raw raw;
  Operands::fetchKeys(keys, 0, raw);
#pragma unroll
  for (int i = 0; i < 2 * kRuns; ++i) {
    float terms[kLaneTerms];
    FloatHead(operands.query).readTerms(firstQuery + queryOfRow(i % 2), i / 2 * kSplitTerms, terms);
    queries[i / 2][i % 2] = Terms::of(terms);
  }
  keysIn(0).fill(raw);
  Operands::fetchValues(values, 0, raw);
  valuesIn(0).fill(raw);

  RunningRow softmax[2];
  float sums[kChannelPairs][2][4] = {};
#pragma unroll 1
  for (int firstKey = 0, stage = 0; firstKey < keys.rows; firstKey += kKeys, stage ^= 1) {
    const bool goesOn = firstKey + kKeys < keys.rows;
    __syncthreads();
    Operands::fetchKeys(keys, firstKey + kKeys, raw);
    float scores[kKeyScores] = {};
    if (hasQueries) {
#pragma unroll
      for (int i = 0; i < 2 * kRuns; ++i) {
        float partials[2][4];
        keysIn(stage).multiply(queries[i / 2], i, partials);
#pragma unroll
        for (int j = 0; j < 8; ++j) {
          float& score = scores[i % 2 * 8 + j];
          score = i < 2 ? partials[j / 4][j % 4] : score + partials[j / 4][j % 4];
        }
      }
    }
    if (goesOn) keysIn(stage ^ 1).fill(raw);
    Operands::fetchValues(values, firstKey + kKeys, raw);
    if (hasQueries) {
      completeScores(arguments, firstQuery, firstKey, scores);
      Terms weights[2];
      float fading[2];
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        float terms[kLaneTerms];
        fading[row] = softmax[row].weigh(scores, row, terms);
        weights[row] = Terms::of(terms);
      }
#pragma unroll
      for (int pair = 0; pair < kChannelPairs; ++pair) {
        float partials[2][4];
        valuesIn(stage).multiply(weights, pair, partials);
#pragma unroll
        for (int j = 0; j < 8; ++j) {
          float& sum = sums[pair][j / 4][j % 4];
          sum = sum * fading[rowOfSum(j)] + partials[j / 4][j % 4];
        }
      }
    }
    if (goesOn) valuesIn(stage ^ 1).fill(raw);
  }

  const FloatHead output(operands.output);
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float share = softmax[row].share();
    const int query = firstQuery + queryOfRow(row);
#pragma unroll
    for (int pair = 0; pair < kChannelPairs; ++pair) {
      const auto result = [&](int i) { return sums[pair][i % 2][2 * row + i / 2] * share; };
      const int channel = 16 * pair + threadIdx.x % 4 * 4;
      if (!output.has(query, channel)) continue;
      output.at<float4>(query, channel) = {result(0), result(1), result(2), result(3)};
    }
  }
}

template <OperandFormat kFormat, int kWidth>
AttentionVariant variantOf(const Gpu& gpu, const AttentionOperands& operands) {
  return floatVariant(
      gpu, operands, kFormat == OperandFormat::Split ? "attention_mma_split" : "attention_mma_tf32",
      attendFloats<kFormat, kWidth>, 4 * OperandTile<kFormat, kWidth>::kVectors * sizeof(uint4));
}

template <OperandFormat kFormat>
AttentionVariant variantIn(const Gpu& gpu, const AttentionOperands& operands) {
  const int width = widthOf(operands);
  if (width <= 32) return variantOf<kFormat, 32>(gpu, operands);
  if (width <= 64) return variantOf<kFormat, 64>(gpu, operands);
  return variantOf<kFormat, 128>(gpu, operands);
}

}  // namespace

AttentionVariant warpFloatVariant(const Gpu& gpu, const AttentionOperands& operands) {
  return operands.tf32 ? variantIn<OperandFormat::Tf32>(gpu, operands)
                       : variantIn<OperandFormat::Split>(gpu, operands);
}

}  // namespace saker::kernels::attention
