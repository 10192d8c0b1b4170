// Attention in split float32 by wgmma. While tensor cores score one tile of keys, the block
// splits the next keys and values, and starts to copy those after them.
#include "attention/float_tiles.cuh"
#include "convolution/ahead.cuh"
#include "convolution/hopper/async.cuh"
#include "convolution/hopper/wgmma.cuh"

namespace saker::kernels::attention {
namespace {

using namespace convolution;

constexpr int kWidth = 64;
constexpr int kStepTerms = 16;  // of an instruction

// Shared memory holds two stages of the keys' parts and the values', then both as they were copied,
// then any queries.
constexpr int kPartRowBytes = Tile<kWidth>::kRowBytes;
constexpr int kPartBytes = kKeys * kPartRowBytes;
constexpr int kOperandBytes = kSplitParts * kPartBytes;
constexpr int kStageBytes = 2 * kOperandBytes;
constexpr int kRawRowBytes = kWidth * sizeof(float);
constexpr int kRawBytes = kKeys * kRawRowBytes;
constexpr int kSharedBytes = 2 * kStageBytes + 2 * kRawBytes;

template <int kTerms>
using HeldParts = uint32_t[kSplitParts][kTerms / kStepTerms][4];

template <int kSteps>
__device__ __forceinline__ void hold(float low, float high, int step, int word,
                                     uint32_t (&held)[kSplitParts][kSteps][4]) {
  uint32_t parts[kSplitParts];
  splitPair(low, high, parts);
#pragma unroll
  for (int part = 0; part < kSplitParts; ++part) held[part][step][word] = parts[part];
}

// Splits eight channels of a row into a tile for each part.
__device__ __forceinline__ void storeParts(const float4 (&quads)[2], char* parts, int partBytes,
                                           int row, int vector) {
  uint32_t words[kSplitParts][1][4];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    hold(quads[half].x, quads[half].y, 0, 2 * half, words);
    hold(quads[half].z, quads[half].w, 0, 2 * half + 1, words);
  }
#pragma unroll
  for (int part = 0; part < kSplitParts; ++part) {
    const uint32_t(&own)[4] = words[part][0];
    *reinterpret_cast<uint4*>(parts + part * partBytes + Tile<kWidth>::offsetOf(row, vector)) = {
        own[0], own[1], own[2], own[3]};
  }
}

// A warp copies and splits the same rows of each tile, so it need not wait for others in between.
template <int kGroups>
class OwnRows {
 public:
  static constexpr int kRows = kKeys * kLanes / (kGroups * kGroupThreads);

  __device__ __forceinline__ static void copy(const FloatHead& head, int firstKey, char* raw) {
    const int quad = threadIdx.x % 16;
    const int row = firstRow() + threadIdx.x % kLanes / 16;
    const uint32_t to = sharedAddressOf(raw) + row * kRawRowBytes + placeOf(quad / 2, quad % 2);
    const int end = 4 * quad < head.width ? head.rows - firstKey - row : 0;
    const float* from = head.data + int64_t{firstKey + row} * head.pitch + 4 * quad;
#pragma unroll
    for (int i = 0; i < kRows; i += 2)
      copyVector(to + i * kRawRowBytes, from + i * head.pitch, i < end);
  }

  __device__ __forceinline__ static void split(const char* raw, char* parts) {
    const int vector = threadIdx.x % 8;
#pragma unroll
    for (int i = 0; i < kRows; i += 4) {
      const int row = firstRow() + threadIdx.x % kLanes / 8 + i;
      const auto quadAt = [&](int half) {
        return *reinterpret_cast<const float4*>(raw + row * kRawRowBytes + placeOf(vector, half));
      };
      storeParts({quadAt(0), quadAt(1)}, parts, kPartBytes, row, vector);
    }
  }

 private:
  __device__ __forceinline__ static int firstRow() { return threadIdx.x / kLanes * kRows; }

  // Of half of eight channels within a copied row, so that neither writing nor reading meets a bank
  // twice.
  __device__ __forceinline__ static int placeOf(int vector, int half) {
    return (8 * half + (vector ^ 4 * half)) * sizeof(float4);
  }
};

// Starts all products of the parts, with no sums before. With kByRows, the operand in shared memory
// has a line for each term.
template <bool kByRows, int kSteps, int kCount>
__device__ __forceinline__ void multiplyParts(float (&sums)[kCount],
                                              uint32_t (&rows)[kSplitParts][kSteps][4],
                                              const char* operand) {
  constexpr int kStepBytes = kStepTerms * (kByRows ? kPartRowBytes : 2);
  const uint32_t first = descriptorAddress(sharedAddressOf(operand));
  computeNow(rows);
  beginProducts();
#pragma unroll
  for (int i = 0; i < kSplitProducts * kSteps; ++i) {
    const PartPair pair = splitProduct(i / kSteps);
    const int along = (pair.column * kPartBytes + i % kSteps * kStepBytes) >> kDescriptorShift;
    const uint64_t columns = descriptor(first + along, descriptorLayout(kPartRowBytes));
    if (i == 0) {
      multiplyHeldParts<false, kByRows>(sums, rows[pair.row][i % kSteps], columns);
    } else {
      multiplyHeldParts<true, kByRows>(sums, rows[pair.row][i % kSteps], columns);
    }
  }
  commitProducts();
}

// A warpgroup's queries, in its registers.
class HeldQueries {
 public:
  static constexpr int kBytes = 0;

  __device__ __forceinline__ HeldQueries(const FloatHead& head, int firstQuery, char* /*shared*/) {
#pragma unroll
    for (int i = 0; i < kWidth / 2; i += 2) {
      const auto pair = head.read<float2>(firstQuery + queryOfRow(rowOfSum(i)), columnOfSum(i));
      hold(pair.x, pair.y, i / 8, i / 2 % 4, parts_);
    }
  }

  __device__ __forceinline__ void score(float (&scores)[kKeyScores], const char* keys) {
    multiplyParts<false>(scores, parts_, keys);
  }

 private:
  HeldParts<kWidth> parts_;
};

// The same in shared memory, which leaves registers for a fourth warpgroup on a multiprocessor.
class SharedQueries {
 public:
  static constexpr int kBytes = kSplitParts * Tile<kWidth>::kBytes;

  __device__ __forceinline__ SharedQueries(const FloatHead& head, int firstQuery, char* shared)
      : first_(descriptorAddress(sharedAddressOf(shared))) {
    constexpr int kRowsAtOnce = kGroupThreads / 8;
    const int vector = threadIdx.x % 8;
    const int row = threadIdx.x % kGroupThreads / 8;
    float4 quads[kTileRows / kRowsAtOnce][2];
#pragma unroll
    for (int i = 0; i < 2 * kTileRows / kRowsAtOnce; ++i) {
      quads[i / 2][i % 2] =
          head.read<float4>(firstQuery + row + i / 2 * kRowsAtOnce, 8 * vector + i % 2 * 4);
    }
#pragma unroll
    for (int i = 0; i < kTileRows / kRowsAtOnce; ++i) {
      storeParts(quads[i], shared, Tile<kWidth>::kBytes, row + i * kRowsAtOnce, vector);
    }
  }

  __device__ __forceinline__ void score(float (&sums)[kKeyScores], const char* keys) const {
    constexpr int kSteps = kWidth / kStepTerms;
    const uint32_t firstKeys = descriptorAddress(sharedAddressOf(keys));
    beginProducts();
#pragma unroll
    for (int i = 0; i < kSplitProducts * kSteps; ++i) {
      const PartPair pair = splitProduct(i / kSteps);
      const auto describe = [&](uint32_t first, int offset) {
        return descriptor(first + ((offset + i % kSteps * kStepTerms * 2) >> kDescriptorShift),
                          descriptorLayout(kPartRowBytes));
      };
      const uint64_t rows = describe(first_, pair.row * Tile<kWidth>::kBytes);
      const uint64_t columns = describe(firstKeys, pair.column * kPartBytes);
      if (i == 0) {
        SAKER_WGMMA(32, 16, "k16.f32.bf16.bf16", "%16, %17, 0, 1, 1, 0, 0", "=f");
      } else {
        SAKER_WGMMA(32, 16, "k16.f32.bf16.bf16", "%16, %17, 1, 1, 1, 0, 0", "+f");
      }
    }
    commitProducts();
  }

 private:
  uint32_t first_;
};

// The block's warpgroups share the keys and values.
template <int kGroups, class Queries>
__global__ void __launch_bounds__(kGroups* kGroupThreads, kGroups == 1 ? 3 : 2)
    attendSplit(const __grid_constant__ FloatArguments arguments) {
  using Rows = OwnRows<kGroups>;
  extern __shared__ __align__(kTileAlignment) char shared[];
  const AttentionOperands& operands = arguments.operands;
  const FloatHead keys(operands.key);
  const FloatHead values(operands.value);
  // The shuffle tells the compiler that whole warps agree.
  const int group = kGroups == 1 ? 0 : __shfl_sync(~0U, threadIdx.x / kGroupThreads, 0);
  const int firstQuery = (blockIdx.x * kGroups + group) * kTileRows;
  char* const raw = shared + 2 * kStageBytes;
  const auto copyTile = [&](int firstKey) {
    if (firstKey >= keys.rows) return;
    Rows::copy(keys, firstKey, raw);
    Rows::copy(values, firstKey, raw + kRawBytes);
  };
  const auto splitTile = [&](int firstKey, char* stage) {
    waitForCopies();
    __syncwarp();
    Rows::split(raw, stage);
    Rows::split(raw + kRawBytes, stage + kOperandBytes);
    fenceAsyncProxy();
    __syncwarp();
    copyTile(firstKey + kKeys);
  };
  beginKernel();

  copyTile(0);
  Queries queries(FloatHead(operands.query), firstQuery,
                  shared + kSharedBytes + group * Queries::kBytes);
  splitTile(0, shared);

  // A warp with none only keeps the others company in the products.
  const bool hasQueries = __any_sync(~0U, firstQuery + queryOfRow(0) < operands.query.sizes[2]);
  RunningRow softmax[2];
  float sums[kWidth / 2] = {};
  int firstKey = 0;
  int stage = 0;
#pragma unroll 1
  do {
    __syncthreads();
    float scores[kKeyScores];
    queries.score(scores, shared + stage);
    if (firstKey + kKeys < keys.rows) splitTile(firstKey + kKeys, shared + (kStageBytes - stage));
    waitForProducts<0>();
    computeNow(scores);

    HeldParts<kKeys> weights = {};
    float fading[2] = {};
    if (hasQueries) {
      completeScores(arguments, firstQuery, firstKey, scores);
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        float terms[kLaneTerms];
        fading[row] = softmax[row].weigh(scores, row, terms);
#pragma unroll
        for (int i = 0; i < kLaneTerms; i += 2)
          hold(terms[i], terms[i + 1], i / 4, i % 4 + row, weights);
      }
    }
    float partials[kWidth / 2];
    multiplyParts<true>(partials, weights, shared + stage + kOperandBytes);
    waitForProducts<0>();
    computeNow(partials);
#pragma unroll
    for (int i = 0; i < kWidth / 2; ++i) sums[i] = sums[i] * fading[rowOfSum(i)] + partials[i];
    stage = kStageBytes - stage;
    firstKey += kKeys;
  } while (firstKey < keys.rows);

  const FloatHead output(operands.output);
  const float shares[] = {softmax[0].share(), softmax[1].share()};
#pragma unroll
  for (int i = 0; i < kWidth / 2; i += 2) {
    const int query = firstQuery + queryOfRow(rowOfSum(i));
    const float share = shares[rowOfSum(i)];
    if (!output.has(query, columnOfSum(i))) continue;
    output.at<float2>(query, columnOfSum(i)) = {sums[i] * share, sums[i + 1] * share};
  }
}

}  // namespace

Variants warpgroupSplitVariants(const Gpu& gpu, const AttentionOperands& operands) {
  if (widthOf(operands) > kWidth) return {};
  Variants variants{floatVariant(gpu, operands, "attention_wgmma_split_64",
                                 attendSplit<1, HeldQueries>, kSharedBytes)};
  if (operands.query.sizes[2] > kTileRows) {
    variants.push_back(floatVariant(gpu, operands, "attention_wgmma_split_128",
                                    attendSplit<2, SharedQueries>,
                                    kSharedBytes + 2 * SharedQueries::kBytes, 2));
  }
  return variants;
}

}  // namespace saker::kernels::attention
