// Attention over any number of keys, a tile at a time, by one of two engines. The warpgroups
// of a team share their keys and values, and load the next tile while they work on one. Teams split
// the keys, and merge their parts in a fixed order.
#pragma once

#include "attention/tiles.cuh"
#include "launch.cuh"
#include "walk.cuh"

namespace saker::kernels::attention {

enum class Terms : uint8_t { None, Mask, Grid };

// Shared memory holds each group's queries, each team's two stages of keys and values, each group's
// grid terms, and barriers.
struct TiledArguments {
  AttentionOperands operands;
  Teams teams;
  int stagesOffset = 0;
  int termsOffset = 0;
  int barriersOffset = 0;
  // A lane's two rows of grid terms lie together, as pairs: the columns', then the rows'.
  Walk<2> termRows[2];  // of the operands, in that order
  Divisor gridColumns;
  int termPitch = 0;  // in pairs
  ByteStore bytes;
};

// A warpgroup's part in its block.
struct Role {
  int team;
  int group;
  int threads;  // of the team
  int firstQuery;
  uint32_t queries;  // their tile
  uint32_t stages;   // the team's

  __device__ __forceinline__ Role(const TiledArguments& arguments, const char* shared,
                                  int tileBytes) {
    const int groups = arguments.teams.queryGroups;
    // The shuffle tells the compiler that whole warps branch together.
    const int warpgroup = __shfl_sync(~0U, threadIdx.x / kGroupThreads, 0);
    team = warpgroup >> (groups / 2);
    group = warpgroup - team * groups;
    threads = groups * kGroupThreads;
    firstQuery = (blockIdx.x * groups + group) * kTileRows;
    queries = sharedAddressOf(shared) + group * tileBytes;
    stages = sharedAddressOf(shared) + arguments.stagesOffset + team * 4 * tileBytes;
  }

  // A number in a register would make the kernel reserve all 16 barriers.
  __device__ __forceinline__ void syncTeam() const {
    if (team == 0) asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory");
    if (team == 1) asm volatile("bar.sync 2, %0;" ::"r"(threads) : "memory");
    if (team == 2) asm volatile("bar.sync 3, %0;" ::"r"(threads) : "memory");
    if (team == 3) asm volatile("bar.sync 4, %0;" ::"r"(threads) : "memory");
  }
};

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

template <int kCount>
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
    for (int i = 0; i < kCount; i += 4) {
      uint32_t row = min(firstKey + columnOfSum(i), lastPair);
      const int column = arguments.gridColumns.split(row);
      const uint2 both = *reinterpret_cast<const uint2*>(pairs + column);
      add(i, pairs[columns + row], reinterpret_cast<const __half2&>(both.x));
      add(i + 1, pairs[columns + row], reinterpret_cast<const __half2&>(both.y));
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < kCount / 2; ++i) {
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

// Adds the terms to the first kCount scores of a tile, and makes weights of them.
template <Terms kTerms, int kCount, int kSums>
__device__ __forceinline__ void weighTile(const TiledArguments& arguments, const __half2* gridTerms,
                                          int firstQuery, int firstKey, RunningSoftmax& softmax,
                                          float (&scores)[kScores], HeldRows<kTileRows>& weights,
                                          float (&sums)[kSums]) {
  const AttentionOperands& operands = arguments.operands;
  const int keys = static_cast<int>(operands.key.sizes[2]);
  if constexpr (kTerms == Terms::Mask) {
    float terms[kCount];
    MaskRows(operands.mask, blockIdx.z, blockIdx.y, firstQuery).load(firstKey, terms);
#pragma unroll
    for (int i = 0; i < kCount; ++i) scores[i] = scores[i] * operands.scale + terms[i];
  } else {
    if constexpr (kTerms == Terms::Grid)
      addGridTerms<kCount>(arguments, gridTerms, firstKey, scores);
    if (firstKey + kTileRows > keys) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (firstKey + columnOfSum(i) >= keys) scores[i] = -INFINITY;
      }
    }
  }
  softmax.weigh<kTerms == Terms::Mask, kCount>(scores, weights, sums);
}

// The grid is tiles of queries by heads by images. An engine loads tiles and multiplies them:
//   begin(firstKey)   starts to load the queries and the first stage
//   takeQueries()     waits for them, with a barrier of the whole block
//   advance(nextKey)  waits for the next stage, and starts to load the one after unless that is -1
template <template <int> class Engine, int kWidth, Terms kTerms>
__global__ void __launch_bounds__(kMostThreads<kWidth>, 1)
    attendTiles(const __grid_constant__ typename Engine<kWidth>::Arguments arguments) {
  extern __shared__ __align__(kTileAlignment) char shared[];
  releaseNextKernel();
  const AttentionOperands& operands = arguments.operands;
  const Role role(arguments, shared, Tile<kWidth>::kBytes);
  const int keys = static_cast<int>(operands.key.sizes[2]);
  const int keyStep = arguments.teams.keySplits * kTileRows;
  const int warp = __shfl_sync(~0U, threadIdx.x % kGroupThreads / kLanes, 0);
  const bool hasQueries = role.firstQuery + 16 * warp < operands.query.sizes[2];
  auto* gridTerms =
      reinterpret_cast<__half2*>(shared + arguments.termsOffset) +
      (role.group * kGroupThreads + threadIdx.x % kGroupThreads) / 4 * arguments.termPitch;
  Engine<kWidth> engine(arguments, role, shared);
  waitForEarlierKernels();
  int firstKey = role.team * kTileRows;
  engine.begin(firstKey);
  if (kTerms == Terms::Grid && role.team == 0)
    stageGridTerms(arguments, role.firstQuery, gridTerms);
  engine.takeQueries();

  RunningSoftmax softmax{kTerms == Terms::None ? operands.scale * kLog2E : kLog2E};
  float sums[kWidth / 2] = {};
#pragma unroll 1
  do {
    engine.advance(firstKey + keyStep < keys ? firstKey + keyStep : -1);
    float scores[kScores];
    engine.score(scores);
    HeldRows<kTileRows> weights = {};
    // A few tokens beyond a multiple of the tile are common.
    if (hasQueries && keys - firstKey > kTileRows / 4) {
      weighTile<kTerms, kScores>(arguments, gridTerms, role.firstQuery, firstKey, softmax, scores,
                                 weights, sums);
    } else if (hasQueries) {
      weighTile<kTerms, kScores / 4>(arguments, gridTerms, role.firstQuery, firstKey, softmax,
                                     scores, weights, sums);
    }
    engine.mix(weights, sums);
    firstKey += keyStep;
  } while (firstKey < keys);

  if (arguments.teams.keySplits > 1) mergeTeams(arguments, shared, role.team, softmax, sums);
  if (role.team != 0 || !hasQueries) return;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if (__builtin_expect(holdsBytes(operands.output.type), false))
    return softmax.storeBytes(sums, operands.output, arguments.bytes, role.firstQuery);
#endif
  softmax.store(sums, Head(operands.output, blockIdx.z, blockIdx.y), role.firstQuery);
}

// Every team must have a tile of keys.
template <template <int> class Engine, int kWidth>
std::optional<AttentionVariant> tiledVariant(const Gpu& gpu, const AttentionOperands& operands,
                                             Teams teams, const std::string& family) {
  constexpr int kBarrierBytes = 128;
  TiledArguments fixed{operands, teams, teams.queryGroups * Tile<kWidth>::kBytes};
  fixed.termsOffset = fixed.stagesOffset + teams.keySplits * 4 * Tile<kWidth>::kBytes;
  auto kernel = operands.mask.rank > 0 ? attendTiles<Engine, kWidth, Terms::Mask>
                                       : attendTiles<Engine, kWidth, Terms::None>;
  if (operands.rowTerm.rank > 0) {
    kernel = attendTiles<Engine, kWidth, Terms::Grid>;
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
  const int64_t termBytes = int64_t{teams.queryGroups} * kGroupThreads * fixed.termPitch;
  const int64_t sharedBytes = fixed.termsOffset + termBytes + kBarrierBytes;
  const int warpgroups = teams.queryGroups * teams.keySplits;
  if (warpgroups > mostGroupsOf(kWidth) || sharedBytes > gpu.sharedBytesPerBlock)
    return std::nullopt;
  fixed.barriersOffset = static_cast<int>(sharedBytes) - kBarrierBytes;
  const int64_t* sizes = operands.query.sizes;
  const LaunchShape shape{
      dim3(groupsOf(sizes[2], teams.queryGroups * kTileRows), sizes[1], sizes[0]),
      dim3(warpgroups * kGroupThreads), static_cast<size_t>(sharedBytes)};
  const auto run = [=](const AttentionOperands& placed, cudaStream_t stream) {
    typename Engine<kWidth>::Arguments arguments{fixed};
    arguments.operands = placed;
    arguments.bytes = ByteStore::of(placed.quantizing);
    if (!Engine<kWidth>::complete(arguments)) return cudaErrorInvalidValue;
    return launch(gpu, stream, shape, kernel, arguments);
  };
  return AttentionVariant{"attention_" + family + "_" +
                              std::to_string(teams.queryGroups * kTileRows) + "_k" +
                              std::to_string(teams.keySplits),
                          run};
}

}  // namespace saker::kernels::attention
