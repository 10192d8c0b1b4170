// Attention for small problems. Operands go from global memory straight into the registers that the
// tensor cores read. Warps split the keys, and merge their parts in a fixed order.
#include <algorithm>
#include <utility>

#include "access.cuh"
#include "attention/families.hpp"
#include "launch.cuh"
#include "mma.cuh"
#include "teams.cuh"

namespace saker::kernels::attention {
namespace {

constexpr int kMostWarps = 8;
constexpr int kWidth = 64;
constexpr int kBlockRows = 16;
constexpr int kKeyBlocks = 4;  // of 8 keys, in one round
constexpr int kRoundKeys = 8 * kKeyBlocks;
// A lane's share of one row: four quads of sums, then its peak score and its total weight.
constexpr int kPartQuads = 5;

// One head's matrix.
struct Rows {
  __half* data;
  int64_t pitch;
  int count;
  int width;

  __device__ __forceinline__ explicit Rows(const TensorView& view)
      : data(static_cast<__half*>(view.data) + blockIdx.z * view.strides[0] +
             blockIdx.y * view.strides[1]),
        pitch(view.strides[2]),
        count(static_cast<int>(view.sizes[2])),
        width(static_cast<int>(view.sizes[3])) {}

  __device__ __forceinline__ bool has(int row, int column) const {
    return row < count && column < width;
  }
  // Eight neighbours, or zeros outside the matrix.
  __device__ __forceinline__ uint4 load(int row, int column) const {
    return has(row, column) ? *reinterpret_cast<const uint4*>(data + row * pitch + column)
                            : uint4{};
  }
};

// exp(score - peak), which is 0 rather than NaN while every score so far is masked out.
__device__ __forceinline__ float weightOf(float score, float peak) {
  constexpr float kLog2E = 1.4426950408889634F;
  float weight;
  asm("ex2.approx.ftz.f32 %0, %1;"
      : "=f"(weight)
      : "f"((score - (peak == -INFINITY ? 0 : peak)) * kLog2E));
  return weight;
}

__device__ __forceinline__ uint32_t wordOf(const uint4& words, int index) {
  return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}

// Element `index` of each pack, side by side.
__device__ __forceinline__ uint32_t pairOf(const uint4 (&packs)[2], int index) {
  return __byte_perm(wordOf(packs[0], index / 2), wordOf(packs[1], index / 2),
                     index % 2 == 0 ? 0x5410 : 0x7632);
}

// A warp's queries against the keys that it has seen. Lane 4g + t has rows g, g + 8 and so on.
// Column g of value block j is element 8g + j, so the lane's sums are elements 16t to 16t + 15.
template <int kBlocks>
struct Tile {
  static constexpr int kRows = 2 * kBlocks;
  using Scores = float[kBlocks][kKeyBlocks][4];

  int g = threadIdx.x / 4;
  int t = threadIdx.x % 4;
  int firstRow;
  uint4 queries[kRows][2];
  float sums[kBlocks][8][4] = {};
  float peaks[kRows];
  float totals[kRows] = {};  // of this lane's keys

  __device__ __forceinline__ Tile(const Rows& query, int first) : firstRow(first + g) {
#pragma unroll
    for (int i = 0; i < 2 * kRows; ++i) {
      queries[i / 2][i % 2] = query.load(firstRow + i / 2 * 8, i % 2 * 32 + 8 * t);
      peaks[i / 2] = -INFINITY;
    }
  }

  // A lane has 2 * kKeyBlocks of a round's keys in each row.
  __device__ __forceinline__ int keyOf(int i) const { return i / 2 * 8 + 2 * t + i % 2; }
  __device__ __forceinline__ static float& scoreOf(Scores& scores, int row, int i) {
    return scores[row / 2][i / 2][row % 2 * 2 + i % 2];
  }

  __device__ __forceinline__ void take(const AttentionOperands& operands, int firstKey) {
    const Rows key(operands.key);
    const Rows value(operands.value);
    uint4 keys[kKeyBlocks][2];
    uint4 values[kKeyBlocks][2];
#pragma unroll
    for (int i = 0; i < 2 * kKeyBlocks; ++i) {
      keys[i / 2][i % 2] = key.load(firstKey + i / 2 * 8 + g, i % 2 * 32 + 8 * t);
    }
#pragma unroll
    for (int i = 0; i < 2 * kKeyBlocks; ++i) {
      values[i / 2][i % 2] = value.load(firstKey + keyOf(i), 8 * g);
    }
    Scores scores = {};
    score(keys, scores);
#pragma unroll
    for (int row = 0; row < kRows; ++row) weigh(operands, firstKey, row, scores);
    mix(scores, values);
  }

  __device__ __forceinline__ void score(const uint4 (&keys)[kKeyBlocks][2], Scores& scores) const {
#pragma unroll
    for (int step = 0; step < kWidth / 16; ++step) {
      const auto part = [step](const uint4(&packs)[2]) {
        return halfOf(packs[step / 2], step % 2);
      };
#pragma unroll
      for (int i = 0; i < kBlocks * kKeyBlocks; ++i) {
        const int block = i / kKeyBlocks;
        multiplyAdd(scores[block][i % kKeyBlocks], part(queries[2 * block]),
                    part(queries[2 * block + 1]), part(keys[i % kKeyBlocks]));
      }
    }
  }

  // Turns a row's scores into weights, and rescales what came before to the row's new peak.
  __device__ __forceinline__ void weigh(const AttentionOperands& operands, int firstKey, int row,
                                        Scores& scores) {
    const TensorView& mask = operands.mask;
    const int query = firstRow + 8 * row;
    const bool masked = mask.data != nullptr && query < mask.sizes[2];
    const int keyCount = static_cast<int>(operands.key.sizes[2]);
    float peak = peaks[row];
#pragma unroll
    for (int i = 0; i < 2 * kKeyBlocks; ++i) {
      float& score = scoreOf(scores, row, i);
      score = firstKey + keyOf(i) < keyCount ? score * operands.scale : -INFINITY;
    }
    if (masked) addMask(mask, query, firstKey, row, scores);
#pragma unroll
    for (int i = 0; i < 2 * kKeyBlocks; ++i) {
      peak = fmaxf(peak, scoreOf(scores, row, i));
    }
    peak = fmaxf(peak, __shfl_xor_sync(kWholeWarp, peak, 1));
    peak = fmaxf(peak, __shfl_xor_sync(kWholeWarp, peak, 2));
    const float fading = weightOf(peaks[row], peak);
    peaks[row] = peak;
    totals[row] *= fading;
#pragma unroll
    for (int i = 0; i < 16; ++i) sums[row / 2][i / 2][row % 2 * 2 + i % 2] *= fading;
#pragma unroll
    for (int i = 0; i < 2 * kKeyBlocks; ++i) {
      float& score = scoreOf(scores, row, i);
      score = weightOf(score, peak);
      totals[row] += score;
    }
  }

  __device__ __forceinline__ void addMask(const TensorView& mask, int query, int firstKey, int row,
                                          Scores& scores) const {
    const float* line = static_cast<const float*>(mask.data) +
                        blockIdx.z % static_cast<uint32_t>(mask.sizes[0]) * mask.strides[0] +
                        blockIdx.y * mask.strides[1] + query * mask.strides[2];
#pragma unroll
    for (int i = 0; i < 2 * kKeyBlocks; ++i) {
      const int key = firstKey + keyOf(i);
      if (key < mask.sizes[3]) {
        scoreOf(scores, row, i) += line[key * mask.strides[3]];
      }
    }
  }

  __device__ __forceinline__ void mix(const Scores& weights, const uint4 (&values)[kKeyBlocks][2]) {
#pragma unroll
    for (int first = 0; first < kKeyBlocks; first += 2) {
#pragma unroll
      for (int i = 0; i < 8 * kBlocks; ++i) {
        const float(&early)[4] = weights[i % kBlocks][first];
        const float(&late)[4] = weights[i % kBlocks][first + 1];
        const int j = i / kBlocks;
        multiplyAdd(sums[i % kBlocks][j],
                    uint2{packHalves(early[0], early[1]), packHalves(late[0], late[1])},
                    uint2{packHalves(early[2], early[3]), packHalves(late[2], late[3])},
                    uint2{pairOf(values[first], j), pairOf(values[first + 1], j)});
      }
    }
  }

  // `parts` is this lane's, as [row][quad] with a warp's width between them.
  __device__ __forceinline__ void save(float4* parts) const {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int quad = 0; quad < 4; ++quad) {
        const auto sum = [&](int j) {
          return sums[row / 2][quad % 2 * 4 + j][row % 2 * 2 + quad / 2];
        };
        parts[(row * kPartQuads + quad) * kWarpThreads] = {sum(0), sum(1), sum(2), sum(3)};
      }
      float total = totals[row] + __shfl_xor_sync(kWholeWarp, totals[row], 1);
      total += __shfl_xor_sync(kWholeWarp, total, 2);
      parts[(row * kPartQuads + 4) * kWarpThreads] = {peaks[row], total, 0, 0};
    }
  }
};

// One of the two packs that a lane has of a row, from every split's part of that row.
__device__ __forceinline__ void merge(const float4* parts, int splitPitch, int pack,
                                      float (&values)[kPackSize]) {
  const int splits = blockDim.y;
  float peak = -INFINITY;
#pragma unroll
  for (int split = 0; split < kMostWarps; ++split) {
    if (split < splits) peak = fmaxf(peak, parts[split * splitPitch + 4 * kWarpThreads].x);
  }
  float total = 0;
#pragma unroll
  for (int split = 0; split < kMostWarps; ++split) {
    if (split >= splits) continue;
    const float4* part = parts + split * splitPitch;
    const float weight = weightOf(part[4 * kWarpThreads].x, peak);
    total += weight * part[4 * kWarpThreads].y;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float4 quad = part[(2 * pack + i) * kWarpThreads];
      values[4 * i] += weight * quad.x;
      values[4 * i + 1] += weight * quad.y;
      values[4 * i + 2] += weight * quad.z;
      values[4 * i + 3] += weight * quad.w;
    }
  }
  const float reciprocal = __frcp_rn(total);
#pragma unroll
  for (float& value : values) value *= reciprocal;
}

// A block is lanes by key splits by tiles; the grid is its tiles by heads by images.
template <int kBlocks>
__global__ void __launch_bounds__(kMostWarps* kWarpThreads)
    attend(const __grid_constant__ AttentionOperands operands) {
  constexpr int kRowPitch = kPartQuads * kWarpThreads;
  constexpr int kSplitPitch = 2 * kBlocks * kRowPitch;
  extern __shared__ float4 sharedParts[];
  beginKernel();
  const int firstQuery = (blockIdx.x * blockDim.z + threadIdx.z) * kBlocks * kBlockRows;
  Tile<kBlocks> tile(Rows(operands.query), firstQuery);
  const int keys =
      firstQuery < operands.query.sizes[2] ? static_cast<int>(operands.key.sizes[2]) : 0;
#pragma unroll 1
  for (int key = threadIdx.y * kRoundKeys; key < keys; key += blockDim.y * kRoundKeys) {
    tile.take(operands, key);
  }
  float4* parts = sharedParts + threadIdx.z * blockDim.y * kSplitPitch + threadIdx.x;
  tile.save(parts + threadIdx.y * kSplitPitch);
  if (blockDim.y > 1) __syncthreads();

  const Rows output(operands.output);
#pragma unroll 1
  for (int item = threadIdx.y; item < 4 * kBlocks; item += blockDim.y) {
    const int row = tile.firstRow + item / 2 * 8;
    const int column = 16 * tile.t + item % 2 * kPackSize;
    if (!output.has(row, column)) continue;
    float values[kPackSize] = {};
    merge(parts + item / 2 * kRowPitch, kSplitPitch, item % 2, values);
    storePack(output.data, ElementType::Float16, row * output.pitch + column, values);
  }
}

struct Tiling {
  int queriesPerWarp = 16;
  int keySplits = 1;  // warps that share some queries, each taking a part of the keys
  int tilesPerBlock = 1;
};

size_t sharedBytesOf(const Tiling& tiling) {
  const size_t rowsPerLane = tiling.queriesPerWarp / 8;
  return rowsPerLane * kPartQuads * kWarpThreads * sizeof(float4) * tiling.keySplits *
         tiling.tilesPerBlock;
}

// As few turns as `most` at a time allow, with the work spread evenly over them.
int evenShare(int count, int most) { return groupsOf(count, groupsOf(count, most)); }

AttentionVariant variantOf(const Gpu& gpu, const Tiling& tiling) {
  const auto run = [=](const AttentionOperands& operands, cudaStream_t stream) {
    const int64_t* sizes = operands.query.sizes;
    const LaunchShape shape{
        dim3(groupsOf(sizes[2], tiling.queriesPerWarp * tiling.tilesPerBlock), sizes[1], sizes[0]),
        dim3(kWarpThreads, tiling.keySplits, tiling.tilesPerBlock), sharedBytesOf(tiling)};
    return launch(gpu, stream, shape, tiling.queriesPerWarp == kBlockRows ? attend<1> : attend<2>,
                  operands);
  };
  return {"attention_" + std::to_string(tiling.queriesPerWarp) + "_k" +
              std::to_string(tiling.keySplits),
          run};
}

}  // namespace

Variants registerVariants(const Gpu& gpu, const AttentionOperands& operands) {
  constexpr double kMostScores = 8e6;
  const int64_t* sizes = operands.query.sizes;
  if (widthOf(operands) > kWidth || operands.rowTerm.rank > 0 ||
      1.0 * sizes[0] * sizes[1] * sizes[2] * operands.key.sizes[2] > kMostScores) {
    return {};
  }
  const int rounds = groupsOf(operands.key.sizes[2], kRoundKeys);
  Variants variants;
  for (const int queries : {kBlockRows, 2 * kBlockRows}) {
    int lastSplits = 0;
    for (const int mostSplits : {1, kMostWarps / 2, kMostWarps}) {
      const int splits = evenShare(rounds, mostSplits);
      const int tiles = splits > 1 ? 1 : evenShare(groupsOf(sizes[2], queries), kMostWarps / 2);
      const Tiling tiling{queries, splits, tiles};
      if (splits == std::exchange(lastSplits, splits)) continue;
      if (sharedBytesOf(tiling) <= static_cast<size_t>(gpu.sharedBytesPerBlock)) {
        variants.push_back(variantOf(gpu, tiling));
      }
    }
  }
  return variants;
}

}  // namespace saker::kernels::attention
