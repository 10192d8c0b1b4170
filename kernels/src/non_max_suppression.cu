// NonMaxSuppression: a list for each image and class, then the lists joined.
//
// Where many boxes may survive, testing them is too much for one multiprocessor. The whole device
// then sorts each list and marks all overlaps, and a block has only bits left to go through.
#include "kernels/detection.hpp"
#include "suppression.cuh"

namespace saker::kernels {
namespace {

constexpr int kRowColumns = 3;

struct SuppressionProblem {
  SuppressionSettings settings;
  TensorView boxes;
  TensorView scores;
  const int64_t* boxCount;
  uint32_t classes;
  Suppression rule;
  Survivors survivors;

  __device__ __forceinline__ uint32_t candidates() const {
    if (boxCount == nullptr) return rule.candidates;
    return static_cast<uint32_t>(smaller<int64_t>(larger<int64_t>(*boxCount, 0), rule.candidates));
  }

  __device__ __forceinline__ auto itemsOf(uint32_t list) const {
    const auto first = static_cast<int32_t>(list / classes * scores.strides[0] +
                                            list % classes * scores.strides[1]);
    const auto stride = static_cast<int32_t>(scores.strides[2]);
    return scoredItems(
        {scores.data, scores.type}, [=](uint32_t box) { return first + box * stride; },
        [this](float score) {
          return !settings.hasScoreThreshold || score > settings.scoreThreshold;
        });
  }

  __device__ __forceinline__ Box boxOf(uint32_t list, uint32_t index) const {
    const int64_t first = list / classes * boxes.strides[0] + index * boxes.strides[1];
    float v[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      v[i] = loadFloat(boxes.data, boxes.type, first + i * boxes.strides[2]);
    if (settings.centered) return Box::around(v[0], v[1], v[2], v[3]);
    return {smaller(v[0], v[2]), smaller(v[1], v[3]), larger(v[0], v[2]), larger(v[1], v[3])};
  }
};

__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    suppressEachList(const __grid_constant__ SuppressionProblem p) {
  beginKernel();
  Suppression rule = p.rule;
  rule.candidates = p.candidates();
  suppress(
      rule, p.itemsOf(blockIdx.x), [&](uint32_t index) { return p.boxOf(blockIdx.x, index); },
      p.survivors);
}

constexpr uint32_t kWordBits = 32;
constexpr uint32_t kWordsPerBatch = kMaxBlockThreads / kWordBits;
constexpr int64_t kMostMarkedBoxes = 16384;

// Every list by falling score. Boxes under the score threshold come last, with a rank of 0.
struct Overlaps {
  Box* boxes;
  Key* keys;
  uint32_t* rivals;  // [list][word][box]: a bit for each earlier box that it overlaps
  uint32_t length;
  uint32_t words;

  static int64_t wordsFor(int64_t length) { return (length + kWordBits - 1) / kWordBits; }
  static size_t bytes(int64_t lists, int64_t length) {
    return lists * length * (sizeof(Box) + sizeof(Key) + wordsFor(length) * sizeof(uint32_t));
  }

  static Overlaps in(void* workspace, int64_t lists, int64_t length) {
    auto* boxes = static_cast<Box*>(workspace);
    auto* keys = reinterpret_cast<Key*>(boxes + lists * length);
    return {boxes, keys, reinterpret_cast<uint32_t*>(keys + lists * length),
            static_cast<uint32_t>(length), static_cast<uint32_t>(wordsFor(length))};
  }

  __device__ __forceinline__ Overlaps ofList(uint32_t list) const {
    return {boxes + list * length, keys + list * length, rivals + list * words * length, length,
            words};
  }
  __device__ __forceinline__ bool isCandidate(uint32_t place) const {
    return place < length && rankIn(keys[place]) != 0;
  }
};

// A box's place is the number of better ones. A block counts them for one warp's worth of boxes.
__global__ void __launch_bounds__(kMaxBlockThreads)
    sortByCounting(const __grid_constant__ SuppressionProblem p, Overlaps all) {
  __shared__ Key others[kMaxBlockThreads];
  __shared__ uint32_t places[kWarpThreads];
  const auto items = p.itemsOf(blockIdx.y);
  const uint32_t index = blockIdx.x * kWarpThreads + laneInWarp();
  beginKernel();
  const uint32_t candidates = p.candidates();
  const auto keyAt = [&](uint32_t box) {
    if (box >= all.length) return kNoKey;
    return larger(box < candidates ? items.key(items.fetch(box), box) : kNoKey, keyOf(0, box));
  };
  if (warpInBlock() == 0) places[laneInWarp()] = 0;
  const Key own = keyAt(index);
  uint32_t better = 0;
  for (uint32_t first = 0; first < all.length; first += kMaxBlockThreads) {
    others[threadIdx.x] = keyAt(first + threadIdx.x);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kWarpThreads; ++i) {
      better += others[warpInBlock() * kWarpThreads + i] > own ? 1 : 0;
    }
    __syncthreads();
  }
  atomicAdd(&places[laneInWarp()], better);
  __syncthreads();
  if (warpInBlock() != 0 || index >= all.length) return;
  const Overlaps list = all.ofList(blockIdx.y);
  list.keys[places[laneInWarp()]] = own;
  list.boxes[places[laneInWarp()]] = p.boxOf(blockIdx.y, index);
}

__global__ void __launch_bounds__(kBlockThreads) markOverlaps(Suppression rule, Overlaps all) {
  const Overlaps list = all.ofList(blockIdx.z);
  const uint32_t place = threadInGrid();
  const uint32_t first = blockIdx.y * kWordBits;
  beginKernel();
  if (first > place || !list.isCandidate(place)) return;
  const Box box = list.boxes[place];
  uint32_t rivals = 0;
#pragma unroll 8
  for (uint32_t bit = 0; bit < kWordBits; ++bit) {
    const bool overlaps = rule.overlap(list.boxes[min(first + bit, place)], box);
    rivals |= overlaps && first + bit < place ? 1U << bit : 0;
  }
  list.rivals[blockIdx.y * list.length + place] = rivals;
}

// chooseInWarp for a block, which leaves a bit for each of its threads in `chosen`.
__device__ __forceinline__ bool chooseInBlock(bool alive, const uint32_t (&rivals)[kWordsPerBatch],
                                              uint32_t* chosen) {
  bool isChosen = alive;
  while (true) {
    const uint32_t lanes = __ballot_sync(kWholeWarp, isChosen);
    if (laneInWarp() == 0) chosen[warpInBlock()] = lanes;
    __syncthreads();
    uint32_t beating = 0;
#pragma unroll
    for (uint32_t word = 0; word < kWordsPerBatch; ++word) beating |= rivals[word] & chosen[word];
    const bool next = alive && beating == 0;
    if (__syncthreads_or(next != isChosen) == 0) return isChosen;
    isChosen = next;
  }
}

__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    chooseByMarks(Overlaps all, Survivors survivors) {
  __shared__ uint32_t chosen[kMostMarkedBoxes / kWordBits];
  const Overlaps list = all.ofList(blockIdx.x);
  const Survivors kept = survivors.fromList(blockIdx.x);
  beginKernel();
  uint32_t count = 0;
  for (uint32_t first = 0; list.isCandidate(first) && count < kept.limit; first += blockDim.x) {
    const uint32_t place = first + threadIdx.x;
    const uint32_t settled = first / kWordBits;
    bool alive = list.isCandidate(place);
    if (alive) {
      uint32_t beating = 0;
#pragma unroll 16
      for (uint32_t word = 0; word < settled; ++word) {
        beating |= list.rivals[word * list.length + place] & chosen[word];
      }
      alive = beating == 0;
    }
    uint32_t rivals[kWordsPerBatch];
#pragma unroll
    for (uint32_t word = 0; word < kWordsPerBatch; ++word) {
      const bool isMarked = alive && word <= warpInBlock();
      rivals[word] = isMarked ? list.rivals[(settled + word) * list.length + place] : 0;
    }
    const bool isChosen = chooseInBlock(alive, rivals, chosen + settled);
    const Scanned<uint32_t> fresh = scanBlock(isChosen ? 1U : 0U);
    if (isChosen && count + fresh.before < kept.limit)
      kept.keys[count + fresh.before] = list.keys[place];
    count = min(count + fresh.total, kept.limit);
  }
  if (threadIdx.x == 0) *kept.counts = count;
}

__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    joinLists(Survivors survivors, uint32_t classes, int64_t* rows, int64_t* count) {
  beginKernel();
  const Scanned<uint32_t> kept = scanGrid([&](uint32_t list) { return survivors.counts[list]; });
  const Survivors list = survivors.fromList(blockIdx.x);
  for (uint32_t place = threadIdx.x; place < *list.counts; place += blockDim.x) {
    int64_t* row = rows + (kept.before + place) * kRowColumns;
    row[0] = blockIdx.x / classes;
    row[1] = blockIdx.x % classes;
    row[2] = indexIn(list.keys[place]);
  }
  zeroUnusedShare(rows, kept.total * kRowColumns, survivors.limit * kRowColumns);
  if (threadInGrid() == 0) *count = kept.total;
}

int64_t listCount(const TensorView& scores) { return scores.sizes[0] * scores.sizes[1]; }

// 0 where marking all overlaps does not pay, or would take too much memory.
size_t overlapBytes(const SuppressionSettings& settings, const TensorView& scores) {
  constexpr int kFewestSurvivors = 256;
  constexpr size_t kMostBytes = 48 << 20;
  if (settings.limitPerClass < kFewestSurvivors || scores.sizes[2] > kMostMarkedBoxes) return 0;
  const size_t bytes = Overlaps::bytes(listCount(scores), scores.sizes[2]);
  return bytes <= kMostBytes ? (bytes + alignof(Box) - 1) / alignof(Box) * alignof(Box) : 0;
}

cudaError_t suppressByMarks(const Gpu& gpu, cudaStream_t stream, const SuppressionProblem& problem,
                            void* workspace) {
  const auto lists = static_cast<uint32_t>(listCount(problem.scores));
  const Overlaps overlaps = Overlaps::in(workspace, lists, problem.rule.candidates);
  cudaError_t status = launch(gpu, stream, {dim3(overlaps.words, lists), dim3(kMaxBlockThreads)},
                              sortByCounting, problem, overlaps);
  if (status != cudaSuccess) return status;
  LaunchShape marking = threadForEach(overlaps.length);
  marking.grid = dim3(marking.grid.x, overlaps.words, lists);
  status = launch(gpu, stream, marking, markOverlaps, problem.rule, overlaps);
  if (status != cudaSuccess) return status;
  return launch(gpu, stream, {dim3(lists), dim3(kMaxBlockThreads)}, chooseByMarks, overlaps,
                problem.survivors);
}

}  // namespace

cudaError_t nonMaxSuppression(const Gpu& gpu, cudaStream_t stream,
                              const SuppressionSettings& settings, const TensorView& boxes,
                              const TensorView& scores, const int64_t* boxCount, int64_t* rows,
                              int64_t* count, void* workspace) {
  const int64_t lists = listCount(scores);
  const int64_t candidates = scores.sizes[2];
  const size_t marks = overlapBytes(settings, scores);
  const SuppressionProblem problem{
      settings,
      boxes,
      scores,
      boxCount,
      static_cast<uint32_t>(scores.sizes[1]),
      Suppression(candidates, candidates, settings.overlapThreshold, false),
      Survivors::in(static_cast<char*>(workspace) + marks, lists, settings.limitPerClass)};
  const cudaError_t status = marks > 0 ? suppressByMarks(gpu, stream, problem, workspace)
                                       : launch(gpu, stream, {dim3(lists), blockFor(candidates)},
                                                suppressEachList, problem);
  if (status != cudaSuccess) return status;
  return launch(gpu, stream, {dim3(lists), blockFor(settings.limitPerClass)}, joinLists,
                problem.survivors, problem.classes, rows, count);
}

size_t suppressionWorkspaceBytes(const SuppressionSettings& settings, const TensorView& scores) {
  return overlapBytes(settings, scores) +
         Survivors::bytes(listCount(scores), settings.limitPerClass);
}

}  // namespace saker::kernels
