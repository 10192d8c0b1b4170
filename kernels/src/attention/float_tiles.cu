// Attention in float32, split or rounded to TF32, by mma.sync. A block has 64 queries and takes 32
// keys at a time. Its warps share the work of putting the next keys and values into the format,
// and leave them in shared memory as the lanes will read them.
#include "attention/tiles.cuh"
#include "fast_divide.cuh"
#include "float_mma.cuh"
#include "launch.cuh"
#include "walk.cuh"

namespace saker::kernels::attention {
namespace {

constexpr int kWarps = kGroupThreads / kLanes;
constexpr int kWarpQueries = 16;
constexpr int kKeys = kSplitTerms;
constexpr int kKeyScores = kKeys / 2;  // of a lane

struct Arguments {
  AttentionOperands operands;
  Walk<2> termRows[2];  // where each query's column terms and row terms start
  Divisor gridColumns;
};

// One head's matrix, with zeros around it.
struct FloatHead {
  float* data;
  int pitch;
  int rows;
  int width;

  __device__ __forceinline__ explicit FloatHead(const TensorView& view)
      : data(static_cast<float*>(view.data) + blockIdx.z * view.strides[0] +
             blockIdx.y * view.strides[1]),
        pitch(static_cast<int>(view.strides[2])),
        rows(static_cast<int>(view.sizes[2])),
        width(static_cast<int>(view.sizes[3])) {}

  __device__ __forceinline__ bool has(int row, int column) const {
    return row < rows && column < width;
  }

  template <class Vector>
  __device__ __forceinline__ Vector& at(int row, int column) const {
    return *reinterpret_cast<Vector*>(data + (row * pitch + column));
  }

  template <class Vector>
  __device__ __forceinline__ Vector read(int row, int column) const {
    return has(row, column) ? at<Vector>(row, column) : Vector{};
  }

  // The lane's terms of a row, among the 32 from `first` on.
  __device__ __forceinline__ void readTerms(int row, int first, float (&terms)[kLaneTerms]) const {
#pragma unroll
    for (int i = 0; i < kLaneTerms; i += 4) {
      const auto quad = read<float4>(row, first + threadIdx.x % 4 * kLaneTerms + i);
      terms[i] = quad.x;
      terms[i + 1] = quad.y;
      terms[i + 2] = quad.z;
      terms[i + 3] = quad.w;
    }
  }
};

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

__device__ __forceinline__ void addGridTerms(const Arguments& arguments, int firstQuery,
                                             int firstKey, float (&scores)[kKeyScores]) {
  const AttentionOperands& operands = arguments.operands;
  const int queries = static_cast<int>(operands.query.sizes[2]);
  const int lastKey = static_cast<int>(operands.key.sizes[2]) - 1;
  const int before = (blockIdx.z * gridDim.y + blockIdx.y) * queries;
#pragma unroll 1
  for (int which = 1; which >= 0; --which) {
    const TensorView& term = which == 0 ? operands.columnTerm : operands.rowTerm;
    const auto rowOf = [&](int row) {
      const int query = before + min(firstQuery + queryOfRow(row), queries - 1);
      return static_cast<const float*>(term.data) + arguments.termRows[which].at(query)[1];
    };
    const float* rows[] = {rowOf(0), rowOf(1)};
    const int step = static_cast<int>(term.strides[term.rank - 1]);
#pragma unroll
    for (int i = 0; i < kKeyScores; ++i) {
      uint32_t gridRow = min(firstKey + columnOfSum(i), lastKey);
      const int gridColumn = arguments.gridColumns.split(gridRow);
      scores[i] += rows[rowOfSum(i)][(which == 0 ? gridColumn : static_cast<int>(gridRow)) * step];
    }
  }
}

// Scales the sums of products and adds the terms. Keys beyond the last are masked out.
__device__ __forceinline__ void completeScores(const Arguments& arguments, int firstQuery,
                                               int firstKey, float (&scores)[kKeyScores]) {
  const AttentionOperands& operands = arguments.operands;
#pragma unroll
  for (float& score : scores) score *= operands.scale;
  if (operands.mask.rank > 0) {
    float terms[kKeyScores];
    MaskRows(operands.mask, blockIdx.z, blockIdx.y, firstQuery).load(firstKey, terms);
#pragma unroll
    for (int i = 0; i < kKeyScores; ++i) scores[i] += terms[i];
  }
  if (operands.rowTerm.rank > 0) addGridTerms(arguments, firstQuery, firstKey, scores);
  const int keysLeft = static_cast<int>(operands.key.sizes[2]) - firstKey;
  if (keysLeft >= kKeys) return;
#pragma unroll
  for (int i = 0; i < kKeyScores; ++i) {
    if (columnOfSum(i) >= keysLeft) scores[i] = -INFINITY;
  }
}

// The softmax of one row, which has seen some keys.
struct RunningRow {
  float peak = -INFINITY;
  float total = 0;  // of this lane's keys

  // Gives the factor for what came before.
  __device__ __forceinline__ float weigh(const float (&scores)[kKeyScores], int row,
                                         float (&weights)[kLaneTerms]) {
    const auto scoreOf = [&](int term) { return scores[term / 2 * 4 + 2 * row + term % 2]; };
    float highest = peak;
#pragma unroll
    for (int term = 0; term < kLaneTerms; ++term) highest = fmaxf(highest, scoreOf(term));
    highest = fmaxf(highest, __shfl_xor_sync(~0U, highest, 1));
    highest = fmaxf(highest, __shfl_xor_sync(~0U, highest, 2));
    const float origin = RunningSoftmax::originOf(highest);
    const float fading = powerOfTwo((peak - origin) * kLog2E);
    peak = highest;
    float sum = 0;
#pragma unroll
    for (int term = 0; term < kLaneTerms; ++term) {
      weights[term] = powerOfTwo((scoreOf(term) - origin) * kLog2E);
      sum += weights[term];
    }
    total = total * fading + sum;
    return fading;
  }

  __device__ __forceinline__ float share() const {
    const float half = total + __shfl_xor_sync(~0U, total, 1);
    return 1 / (half + __shfl_xor_sync(~0U, half, 2));
  }
};

template <OperandFormat kFormat, int kWidth>
__global__ void __launch_bounds__(kGroupThreads, kWidth <= 64 ? 3 : 2)
    attendFloats(const __grid_constant__ Arguments arguments) {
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
Variants floatVariant(const Gpu& gpu, const AttentionOperands& operands) {
  constexpr size_t kSharedBytes = 4 * OperandTile<kFormat, kWidth>::kVectors * sizeof(uint4);
  Arguments fixed{};
  if (operands.rowTerm.rank > 0) {
    const auto rowsOf = [](const TensorView& term) {
      return walkOver<2>({numbering(term, ~axisBit(term.rank - 1)), term});
    };
    fixed.termRows[0] = rowsOf(operands.columnTerm);
    fixed.termRows[1] = rowsOf(operands.rowTerm);
    fixed.gridColumns = Divisor(operands.columnTerm.sizes[operands.columnTerm.rank - 1]);
  }
  const int64_t* sizes = operands.query.sizes;
  const LaunchShape shape{dim3(groupsOf(sizes[2], kTileRows), sizes[1], sizes[0]),
                          dim3(kGroupThreads), kSharedBytes};
  const auto run = [=](const AttentionOperands& placed, cudaStream_t stream) {
    Arguments arguments = fixed;
    arguments.operands = placed;
    return launch(gpu, stream, shape, attendFloats<kFormat, kWidth>, arguments);
  };
  return {{kFormat == OperandFormat::Split ? "attention_split" : "attention_tf32", run}};
}

// Only the cards for data centres do six products on tensor cores faster than one without.
bool splittingPays(const Gpu& gpu) {
  return gpu.architecture == 80 || gpu.architecture / 10 == 9 || gpu.architecture / 10 == 10;
}

template <OperandFormat kFormat>
Variants floatVariantsIn(const Gpu& gpu, const AttentionOperands& operands) {
  const int width = widthOf(operands);
  if (width <= 32) return floatVariant<kFormat, 32>(gpu, operands);
  if (width <= 64) return floatVariant<kFormat, 64>(gpu, operands);
  return floatVariant<kFormat, 128>(gpu, operands);
}

}  // namespace

Variants floatVariants(const Gpu& gpu, const AttentionOperands& operands) {
  if (gpu.architecture < 80) return {};
  if (operands.tf32) return floatVariantsIn<OperandFormat::Tf32>(gpu, operands);
  return splittingPays(gpu) ? floatVariantsIn<OperandFormat::Split>(gpu, operands) : Variants();
}

}  // namespace saker::kernels::attention
