// TopK, the index of the best element, and NonZero.
#include "kernels/selection.hpp"
#include "ranking.cuh"

namespace saker::kernels {
namespace {

__device__ __forceinline__ uint64_t signBitOf(ElementType type) {
  return uint64_t{1} << (8 * bytesOf(type) - 1);
}

// The elements along one axis, ordered so that the best has the greatest rank.
struct RankedAxis {
  Place input;
  uint32_t length;
  int32_t stride;
  bool largest;

  RankedAxis(const TensorView& view, int axis, bool largestIsBest)
      : input(placeOf(view)),
        length(static_cast<uint32_t>(view.sizes[axis])),
        stride(static_cast<int32_t>(view.strides[axis])),
        largest(largestIsBest) {}

  // Its low 32 bits order elements of up to 4 bytes.
  __device__ __forceinline__ uint64_t rankOfBits(uint64_t bits) const {
    uint64_t rank = bits;
    if (holdsFloats(input.type)) {
      float value[1];
      Floats<1>{{static_cast<uint32_t>(bits)}}.unpack(input.type, value);
      rank = rankOf(value[0]);
    } else if (isSignedInteger(input.type)) {
      rank ^= signBitOf(input.type);
    }
    return largest ? rank : ~rank;
  }
};

struct RowItems {
  const RankedAxis& axis;
  int32_t first;   // the row's offset
  uint32_t begin;  // the index in the row of item 0

  __device__ __forceinline__ uint32_t fetch(uint32_t index) const {
    return static_cast<uint32_t>(loadBits(axis.input, first + (begin + index) * axis.stride));
  }
  __device__ __forceinline__ Key key(uint32_t bits, uint32_t index) const {
    return keyOf(static_cast<uint32_t>(axis.rankOfBits(bits)), begin + index);
  }
};

struct TopKProblem {
  RankedAxis axis;
  Walk<3> rows;
  uint32_t k;
  Place values;
  int32_t valueStride;
  int64_t* indices;
  int32_t indexStride;
  uint32_t parts;  // of a row
  Key* lists;      // [row][part][k], if there are several parts

  __device__ __forceinline__ void deliver(const Offsets<3>& row, int32_t place, Key key) const {
    moveElements<1>(axis.input, row[0] + indexIn(key) * axis.stride, values,
                    row[1] + place * valueStride);
    if (indices != nullptr) indices[row[2] + place * indexStride] = indexIn(key);
  }
};

// blockIdx.y is the part. The last one also takes what is left over.
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    topOfPart(const __grid_constant__ TopKProblem p) {
  const Offsets<3> row = p.rows.at(blockIdx.x);
  const uint32_t share = p.axis.length / p.parts;
  const uint32_t begin = blockIdx.y * share;
  const uint32_t length = blockIdx.y + 1 < p.parts ? share : p.axis.length - begin;
  const RowItems items{p.axis, row[0], begin};
  beginKernel();
  forEachOfBest(items, length, p.k, [&](int32_t place, Key key) {
    if (p.parts == 1) {
      p.deliver(row, place, key);
    } else {
      p.lists[(blockIdx.x * p.parts + blockIdx.y) * p.k + place] = key;
    }
  });
}

// A key's place in the row is the number of better ones, which a search of each sorted list finds.
__global__ void __launch_bounds__(kBlockThreads) mergeParts(const __grid_constant__ TopKProblem p) {
  constexpr int kSearchesInFlight = 8;
  const Offsets<3> row = p.rows.at(blockIdx.y);
  const Key* lists = p.lists + blockIdx.y * p.parts * p.k;
  beginKernel();
  if (threadInGrid() >= p.parts * p.k) return;
  const Key own = lists[threadInGrid()];
  uint32_t place = 0;
  for (uint32_t first = 0; first < p.parts && place < p.k; first += kSearchesInFlight) {
    uint32_t better[kSearchesInFlight] = {};
    for (uint32_t step = 1U << (31 - __clz(p.k)); step > 0; step /= 2) {
#pragma unroll
      for (int i = 0; i < kSearchesInFlight; ++i) {
        const uint32_t count = min(better[i] + step, p.k);
        if (lists[min(first + i, p.parts - 1) * p.k + count - 1] > own) better[i] = count;
      }
    }
#pragma unroll
    for (int i = 0; i < kSearchesInFlight; ++i) place += first + i < p.parts ? better[i] : 0;
  }
  if (place < p.k) p.deliver(row, place, own);
}

// Few long rows are cut, so that more multiprocessors have a share. Each part holds at least k.
int64_t topKParts(const TensorView& input, int axis, int64_t k) {
  constexpr int64_t kShortestPart = 3072;
  constexpr int64_t kFewestParts = 4;
  constexpr int64_t kMostParts = 32;
  constexpr int64_t kMostBlocks = 128;
  const int64_t parts = std::min({input.sizes[axis] / std::max(k, kShortestPart), kMostParts,
                                  kMostBlocks / countAlong(input, ~axisBit(axis))});
  return parts >= kFewestParts ? parts : 1;
}

constexpr int kComparedPerThread = 8;

struct BestProblem {
  RankedAxis axis;
  Walk<2> rows;
  Teams teams;
  bool last;
  int64_t* indices;
};

__global__ void __launch_bounds__(kMaxTeamBlock) bestOfRow(const __grid_constant__ BestProblem p) {
  const bool hasRow = p.teams.row() < p.rows.count;
  const Offsets<2> row = p.rows.atOrFirst(p.teams.row());
  beginKernel();
  uint64_t best = 0;
  uint32_t preference = 0;  // of the best one's index; 0 while there is none
#pragma unroll 4
  for (uint32_t index = p.teams.member(); hasRow && index < p.axis.length;
       index += p.teams.size()) {
    const uint64_t rank = p.axis.rankOfBits(loadBits(p.axis.input, row[0] + index * p.axis.stride));
    if (preference == 0 || rank > best || (p.last && rank == best)) {
      best = rank;
      preference = p.last ? index + 1 : ~index;
    }
  }
  const auto greater = [](auto a, auto b) { return larger(a, b); };
  const uint64_t bestOfAll = p.teams.combined(best, greater);
  preference = p.teams.combined(best == bestOfAll ? preference : 0, greater);
  if (hasRow && p.teams.member() == 0) p.indices[row[1]] = p.last ? preference - 1 : ~preference;
}

struct NonZeroProblem {
  Place input;
  Walk<2> elements;
  int rank;
  Divisor sizes[kMaxRank];
  uint32_t share;  // of the elements, for each block
  uint32_t* countsOfBlocks;
  int64_t* positions;
  int64_t* count;

  __device__ __forceinline__ uint32_t begin() const { return blockIdx.x * share; }
  __device__ __forceinline__ uint32_t end() const { return min(begin() + share, elements.count); }

  __device__ __forceinline__ bool isSet(uint32_t index) const {
    const bool hasNegativeZero = holdsFloats(input.type) || input.type == ElementType::Float64;
    const uint64_t ignored = hasNegativeZero ? signBitOf(input.type) : 0;
    return (loadBits(input, elements.at(index)[1]) & ~ignored) != 0;
  }
};

__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    countNonZero(const __grid_constant__ NonZeroProblem p) {
  beginKernel();
  uint32_t count = 0;
  for (uint32_t index = p.begin() + threadIdx.x; index < p.end(); index += blockDim.x) {
    count += p.isSet(index) ? 1 : 0;
  }
  count = scanBlock(count).total;
  if (threadIdx.x == 0) p.countsOfBlocks[blockIdx.x] = count;
}

// A grid of one block needs no counts.
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    listNonZero(const __grid_constant__ NonZeroProblem p) {
  const size_t columns = p.elements.count;
  beginKernel();
  const Scanned<uint32_t> others =
      scanGrid([&](uint32_t block) { return block == blockIdx.x ? 0 : p.countsOfBlocks[block]; });
  uint32_t found = 0;
  for (uint32_t first = p.begin(); first < p.end(); first += blockDim.x) {
    uint32_t index = first + threadIdx.x;
    const bool isSet = index < p.end() && p.isSet(index);
    const Scanned<uint32_t> set = scanBlock(isSet ? 1U : 0U);
    for (int axis = p.rank - 1; isSet && axis >= 0; --axis) {
      p.positions[axis * columns + others.before + found + set.before] = p.sizes[axis].split(index);
    }
    found += set.total;
  }
  const uint32_t total = others.total + found;
  for (uint32_t column = max(p.begin(), total) + threadIdx.x; column < p.end();
       column += blockDim.x) {
    for (int axis = 0; axis < p.rank; ++axis) p.positions[axis * columns + column] = 0;
  }
  if (threadInGrid() == 0) *p.count = total;
}

int64_t nonZeroBlocks(const TensorView& input) {
  constexpr int64_t kSmallestShare = 8 * kMaxBlockThreads;
  return std::clamp<int64_t>(countAlong(input) / kSmallestShare, 1, kMaxBlockThreads);
}

}  // namespace

cudaError_t topK(const Gpu& gpu, cudaStream_t stream, const TensorView& input, int axis,
                 bool largest, const TensorView& values, const TensorView& indices,
                 void* workspace) {
  const TopKProblem problem{RankedAxis(input, axis, largest),
                            walkOver(onlyAlong<3>({input, values, indices}, ~axisBit(axis))),
                            static_cast<uint32_t>(values.sizes[axis]),
                            placeOf(values),
                            static_cast<int32_t>(values.strides[axis]),
                            static_cast<int64_t*>(indices.data),
                            static_cast<int32_t>(indices.strides[axis]),
                            static_cast<uint32_t>(topKParts(input, axis, values.sizes[axis])),
                            static_cast<Key*>(workspace)};
  const LaunchShape eachPart{dim3(problem.rows.count, problem.parts), blockFor(input.sizes[axis])};
  const cudaError_t status = launch(gpu, stream, eachPart, topOfPart, problem);
  if (status != cudaSuccess || problem.parts == 1) return status;
  LaunchShape eachKey = threadForEach(int64_t{problem.parts} * problem.k);
  eachKey.grid.y = problem.rows.count;
  return launch(gpu, stream, eachKey, mergeParts, problem);
}

size_t topKWorkspaceBytes(const TensorView& input, int axis, const TensorView& values) {
  const int64_t parts = topKParts(input, axis, values.sizes[axis]);
  return parts > 1 ? parts * countAlong(values) * sizeof(Key) : 0;
}

cudaError_t indexOfBest(const Gpu& gpu, cudaStream_t stream, const TensorView& input, int axis,
                        bool largest, bool last, const TensorView& indices) {
  const Walk<2> rows = walkOver(onlyAlong<2>({input, indices}, ~axisBit(axis)));
  const Teams teams =
      teamsFor(input, axisBit(axis), rows.count, input.sizes[axis], kComparedPerThread, 1);
  return launch(gpu, stream, teams.launchShape(), bestOfRow,
                BestProblem{RankedAxis(input, axis, largest), rows, teams, last,
                            static_cast<int64_t*>(indices.data)});
}

cudaError_t nonZero(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                    int64_t* positions, int64_t* count, void* workspace) {
  const int64_t blocks = nonZeroBlocks(input);
  NonZeroProblem problem{placeOf(input),
                         walkOver<2>({numbering(input), input}),
                         input.rank,
                         {},
                         static_cast<uint32_t>((countAlong(input) + blocks - 1) / blocks),
                         static_cast<uint32_t*>(workspace),
                         positions,
                         count};
  for (int axis = 0; axis < input.rank; ++axis) problem.sizes[axis] = Divisor(input.sizes[axis]);
  const LaunchShape shape{dim3(blocks), blockFor(problem.share)};
  const cudaError_t status =
      blocks > 1 ? launch(gpu, stream, shape, countNonZero, problem) : cudaSuccess;
  return status == cudaSuccess ? launch(gpu, stream, shape, listNonZero, problem) : status;
}

size_t nonZeroWorkspaceBytes(const TensorView& input) {
  const int64_t blocks = nonZeroBlocks(input);
  return blocks > 1 ? blocks * sizeof(uint32_t) : 0;
}

}  // namespace saker::kernels
