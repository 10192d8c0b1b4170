// Attention over any number of keys, a tile at a time, with either kind of products. The warpgroups
// of a team share their keys and values, and load the next tile while they work on one. Teams split
// the keys, and merge their parts in a fixed order.
#pragma once

#include "attention/tiles.cuh"
#include "launch.cuh"
#include "walk.cuh"

namespace saker::kernels::attention {

enum class Terms : uint8_t { None, Mask, Grid };

// Shared memory holds each group's queries, each team's two stages of keys and values, and each
// group's grid terms.
struct TiledArguments {
  AttentionOperands operands;
  Teams teams;
  int stagesOffset = 0;
  int termsOffset = 0;
  // A lane's two rows of grid terms lie together, as pairs: the columns', then the rows'.
  Walk<2> termRows[2];  // of the operands, in that order
  Divisor gridColumns;
  int termPitch = 0;  // in pairs
};

__device__ __forceinline__ void syncTeam(int team, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(team + 1), "r"(threads) : "memory");
}

// `pairs` is the group's. Each lane of a quad copies a share of the quad's two rows.
__device__ __forceinline__ void stageGridTerms(const TiledArguments& arguments, int firstQuery,
                                               __half2* pairs) {
  const AttentionOperands& operands = arguments.operands;
  const int queries = static_cast<int>(operands.query.sizes[2]);
  const int before = (blockIdx.z * gridDim.y + blockIdx.y) * queries;
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const TensorView& term = which == 0 ? operands.columnTerm : operands.rowTerm;
    const auto rowOf = [&](int row) {
      const int query = before + min(firstQuery + queryOfRow(row), queries - 1);
      return static_cast<const __half*>(term.data) + arguments.termRows[which].at(query)[1];
    };
    const __half* upper = rowOf(0);
    const __half* lower = rowOf(1);
    const int step = static_cast<int>(term.strides[term.rank - 1]);
    const int count = static_cast<int>(term.sizes[term.rank - 1]);
#pragma unroll 8
    for (int i = threadIdx.x % 4; i < count; i += 4) pairs[i] = {upper[i * step], lower[i * step]};
    pairs += count;
  }
}

__device__ __forceinline__ void addGridTerms(const TiledArguments& arguments, const __half2* pairs,
                                             int firstKey, float (&scores)[kScores]) {
  const int columns = arguments.gridColumns.value;
  const int lastPair = static_cast<int>(arguments.operands.key.sizes[2]) - 2;
  const auto add = [&](int index, __half2 row, __half2 column) {
    const float2 term = __half22float2(__hadd2(row, column));
    scores[index] = scores[index] * arguments.operands.scale + term.x;
    scores[index + 2] = scores[index + 2] * arguments.operands.scale + term.y;
  };
  if (columns % 2 == 0) {
#pragma unroll
    for (int i = 0; i < kScores; i += 4) {
      uint32_t row = min(firstKey + columnOfSum(i), lastPair);
      const int column = arguments.gridColumns.split(row);
      const uint2 both = *reinterpret_cast<const uint2*>(pairs + column);
      add(i, pairs[columns + row], reinterpret_cast<const __half2&>(both.x));
      add(i + 1, pairs[columns + row], reinterpret_cast<const __half2&>(both.y));
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < kScores / 2; ++i) {
    const int index = i / 2 * 4 + i % 2;
    uint32_t row = min(firstKey + columnOfSum(index), lastPair + 1);
    const int column = arguments.gridColumns.split(row);
    add(index, pairs[columns + row], pairs[column]);
  }
}

// The later teams hand their parts to the first, in the memory of the stages.
template <int kCount>
__device__ __forceinline__ void mergeTeams(const TiledArguments& arguments, char* shared, int team,
                                           RunningSoftmax& softmax, float (&sums)[kCount]) {
  const int threads = arguments.teams.queryGroups * kGroupThreads;
  const auto partOf = [&](int other, int quad) -> float4& {
    const int place =
        ((other - 1) * (kCount / 4 + 1) + quad) * threads + threadIdx.x - team * threads;
    return reinterpret_cast<float4*>(shared + arguments.stagesOffset)[place];
  };
  __syncthreads();
  if (team > 0) {
    partOf(team, kCount / 4) = {softmax.peaks[0], softmax.peaks[1], softmax.totals[0],
                                softmax.totals[1]};
#pragma unroll
    for (int i = 0; i < kCount; i += 4)
      partOf(team, i / 4) = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
  }
  __syncthreads();
#pragma unroll 1
  for (int other = 1; team == 0 && other < arguments.teams.keySplits; ++other) {
    const float4 state = partOf(other, kCount / 4);
    RunningSoftmax theirs{softmax.factor, {state.x, state.y}, {state.z, state.w}};
    float mine[2];
    float added[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float peak = fmaxf(softmax.peaks[row], theirs.peaks[row]);
      mine[row] = softmax.raise(row, peak);
      added[row] = theirs.raise(row, peak);
      softmax.totals[row] += theirs.totals[row];
    }
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      const float4 part = partOf(other, i / 4);
      sums[i] = sums[i] * mine[0] + part.x * added[0];
      sums[i + 1] = sums[i + 1] * mine[0] + part.y * added[0];
      sums[i + 2] = sums[i + 2] * mine[1] + part.z * added[1];
      sums[i + 3] = sums[i + 3] * mine[1] + part.w * added[1];
    }
  }
}

// As many as have the registers.
constexpr int mostGroupsOf(int width) { return width > 64 ? 2 : 4; }
template <int kWidth>
inline constexpr int kMostThreads = mostGroupsOf(kWidth) * kGroupThreads;

// The grid is tiles of queries by heads by images.
template <template <int> class Products, int kWidth, Terms kTerms>
__global__ void __launch_bounds__(kMostThreads<kWidth>, 1)
    attendTiles(const __grid_constant__ TiledArguments arguments) {
  using Rows = Tile<kWidth>;
  extern __shared__ __align__(kTileAlignment) char shared[];
  const AttentionOperands& operands = arguments.operands;
  const auto [groups, splits] = arguments.teams;
  // The shuffle tells the compiler that whole warps branch together.
  const int warpgroup = __shfl_sync(~0U, threadIdx.x / kGroupThreads, 0);
  const int team = warpgroup / groups;
  const int group = warpgroup - team * groups;
  const int threads = groups * kGroupThreads;
  const int firstQuery = (blockIdx.x * groups + group) * kTileRows;
  const Head key(operands.key, blockIdx.z, blockIdx.y);
  const Head value(operands.value, blockIdx.z, blockIdx.y);
  const auto stage = [&](int firstKey, uint32_t to) {
    Rows::stage(to, key, firstKey, threadIdx.x - team * threads, threads);
    Rows::stage(to + Rows::kBytes, value, firstKey, threadIdx.x - team * threads, threads);
  };
  const uint32_t queryTile = sharedAddressOf(shared) + group * Rows::kBytes;
  uint32_t current = sharedAddressOf(shared) + arguments.stagesOffset + team * 4 * Rows::kBytes;
  uint32_t next = current + 2 * Rows::kBytes;
  auto* gridTerms = reinterpret_cast<__half2*>(shared + arguments.termsOffset) +
                    (group * kGroupThreads + threadIdx.x % kGroupThreads) / 4 * arguments.termPitch;
  beginKernel();
  if (team == 0) {
    Rows::stage(queryTile, Head(operands.query, blockIdx.z, blockIdx.y), firstQuery,
                threadIdx.x % kGroupThreads, kGroupThreads);
  }
  stage(team * kTileRows, current);
  if (kTerms == Terms::Grid && team == 0) stageGridTerms(arguments, firstQuery, gridTerms);
  waitForCopies();
  __syncthreads();
  HeldRows<kWidth> queries;
  loadQueries<kWidth>(queryTile, queries);

  RunningSoftmax softmax{kTerms == Terms::None ? operands.scale * kLog2E : kLog2E};
  float sums[kWidth / 2] = {};
  int firstKey = team * kTileRows;
#pragma unroll 1
  do {
    waitForCopies();
    Products<kWidth>::publishTiles();
    syncTeam(team, threads);
    if (firstKey + splits * kTileRows < key.rows) stage(firstKey + splits * kTileRows, next);
    float scores[kScores];
    Products<kWidth>::score(queries, current, key.width, scores);
    if constexpr (kTerms == Terms::Mask) {
      float terms[kScores];
      MaskRows(operands.mask, blockIdx.z, blockIdx.y, firstQuery).load(firstKey, terms);
#pragma unroll
      for (int i = 0; i < kScores; ++i) scores[i] = scores[i] * operands.scale + terms[i];
    } else {
      if constexpr (kTerms == Terms::Grid) addGridTerms(arguments, gridTerms, firstKey, scores);
      if (firstKey + kTileRows > key.rows) {
#pragma unroll
        for (int i = 0; i < kScores; ++i) {
          if (firstKey + columnOfSum(i) >= key.rows) scores[i] = -INFINITY;
        }
      }
    }
    HeldRows<kTileRows> weights;
    float fading[2];
    softmax.weigh<kTerms == Terms::Mask>(scores, weights, fading);
#pragma unroll
    for (int i = 0; i < kWidth / 2; ++i) sums[i] *= fading[rowOfSum(i)];
    Products<kWidth>::mix(weights, current + Rows::kBytes, value.width, sums);
    const uint32_t done = current;
    current = next;
    next = done;
    firstKey += splits * kTileRows;
  } while (firstKey < key.rows);

  if (splits > 1) mergeTeams(arguments, shared, team, softmax, sums);
  if (team == 0) softmax.store(sums, Head(operands.output, blockIdx.z, blockIdx.y), firstQuery);
}

// Every team must have a tile of keys.
template <template <int> class Products, int kWidth>
std::optional<AttentionVariant> tiledVariant(const Gpu& gpu, const AttentionOperands& operands,
                                             Teams teams, const std::string& family) {
  TiledArguments fixed{operands, teams, teams.queryGroups * Tile<kWidth>::kBytes};
  fixed.termsOffset = fixed.stagesOffset + teams.keySplits * 4 * Tile<kWidth>::kBytes;
  auto kernel = operands.mask.rank > 0 ? attendTiles<Products, kWidth, Terms::Mask>
                                       : attendTiles<Products, kWidth, Terms::None>;
  if (operands.rowTerm.rank > 0) {
    kernel = attendTiles<Products, kWidth, Terms::Grid>;
    const auto countOf = [](const TensorView& term) {
      return static_cast<int>(term.sizes[term.rank - 1]);
    };
    const auto rowsOf = [](const TensorView& term) {
      return walkOver<2>({numbering(term, ~axisBit(term.rank - 1)), term});
    };
    fixed.termRows[0] = rowsOf(operands.columnTerm);
    fixed.termRows[1] = rowsOf(operands.rowTerm);
    fixed.gridColumns = Divisor(countOf(operands.columnTerm));
    // The four quads that read together then do so from different banks.
    fixed.termPitch =
        groupsOf(countOf(operands.columnTerm) + countOf(operands.rowTerm), 16) * 16 + 8;
  }
  const int64_t sharedBytes =
      fixed.termsOffset + int64_t{teams.queryGroups} * kGroupThreads * fixed.termPitch;
  const int warpgroups = teams.queryGroups * teams.keySplits;
  if (warpgroups > mostGroupsOf(kWidth) || sharedBytes > gpu.sharedBytesPerBlock)
    return std::nullopt;
  const int64_t* sizes = operands.query.sizes;
  const LaunchShape shape{
      dim3(groupsOf(sizes[2], teams.queryGroups * kTileRows), sizes[1], sizes[0]),
      dim3(warpgroups * kGroupThreads), static_cast<size_t>(sharedBytes)};
  const auto run = [=](const AttentionOperands& placed, cudaStream_t stream) {
    TiledArguments arguments = fixed;
    arguments.operands = placed;
    return launch(gpu, stream, shape, kernel, arguments);
  };
  return AttentionVariant{"attention_" + family + "_" +
                              std::to_string(teams.queryGroups * kTileRows) + "_k" +
                              std::to_string(teams.keySplits),
                          run};
}

}  // namespace saker::kernels::attention
