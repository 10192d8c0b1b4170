// Greedy non-maximum suppression, with a block for each list of candidates. Candidates are tested
// only against survivors, and only until there are enough of those.
#pragma once

#include "ranking.cuh"

namespace saker::kernels {

struct alignas(16) Box {
  float x1;
  float y1;
  float x2;
  float y2;

  __device__ __forceinline__ static Box around(float x, float y, float width, float height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }

  // Never fused into a later sum, so that an overlap on the threshold falls as on the CPU.
  __device__ __forceinline__ float area(float extra) const {
    return x2 < x1 || y2 < y1 ? 0 : __fmul_rn(x2 - x1 + extra, y2 - y1 + extra);
  }
};

// The survivors of all lists, by falling score, in a workspace.
struct Survivors {
  Box* boxes;  // `limit` for each list
  Key* keys;
  uint32_t* counts;
  uint32_t limit;

  static size_t bytes(int64_t lists, int64_t limit) {
    return lists * (limit * (sizeof(Box) + sizeof(Key)) + sizeof(uint32_t));
  }

  static Survivors in(void* workspace, int64_t lists, int64_t limit) {
    auto* boxes = static_cast<Box*>(workspace);
    auto* keys = reinterpret_cast<Key*>(boxes + lists * limit);
    return {boxes, keys, reinterpret_cast<uint32_t*>(keys + lists * limit),
            static_cast<uint32_t>(limit)};
  }

  __device__ __forceinline__ Survivors fromList(uint32_t list) const {
    return {boxes + size_t{list} * limit, keys + size_t{list} * limit, counts + list, limit};
  }
};

struct Suppression {
  uint32_t candidates;
  uint32_t topK;  // of the candidates
  float threshold;
  float roundingMargin;  // a quotient rounds to over the threshold if it is over by more than this
  float extra;           // 1 for boxes in pixels, whose second corner is inside

  __host__ __device__ Suppression(int64_t candidateCount, int64_t mostTested,
                                  float overlapThreshold, bool inPixels)
      : candidates(static_cast<uint32_t>(candidateCount)),
        topK(static_cast<uint32_t>(mostTested)),
        threshold(overlapThreshold),
        roundingMargin((nextafterf(overlapThreshold, INFINITY) - overlapThreshold) / 2),
        extra(inPixels ? 1 : 0) {}

  // Exactly `shared / either > threshold` in floats, but with no division and no branch.
  __device__ __forceinline__ bool overlap(const Box& a, const Box& b) const {
    const Box common{fmaxf(a.x1, b.x1), fmaxf(a.y1, b.y1), fminf(a.x2, b.x2), fminf(a.y2, b.y2)};
    const float shared = common.area(extra);
    const float either = a.area(extra) + b.area(extra) - shared;
    return fmaf(-threshold, either, shared) > roundingMargin * either || threshold < 0;
  }
};

// The lanes that are alive and overlap no earlier one that is chosen. `rivals` has a bit for each
// earlier lane that this one overlaps. Each round settles at least one more lane, mostly many.
__device__ __forceinline__ uint32_t chooseInWarp(bool alive, uint32_t rivals) {
  uint32_t chosen = 0;
  while (true) {
    const uint32_t next = __ballot_sync(kWholeWarp, alive && (rivals & chosen) == 0);
    if (next == chosen) return chosen;
    chosen = next;
  }
}

// What a block shares while it goes through a batch, in turns of one warp's candidates.
struct Turns {
  static constexpr uint32_t kMostHeldSurvivors = 512;
  Box candidates[kMaxBlockThreads];
  Box survivors[kMostHeldSurvivors];
  uint32_t beaten[kMaxBlockThreads / kWarpThreads];  // by survivors: a word for each turn
  uint32_t rivals[kWarpThreads];                     // within the turn
  uint32_t count;

  // All warps share the tests of one turn's candidates.
  __device__ __forceinline__ void test(const Suppression& rule, uint32_t turn, const Box* kept,
                                       uint32_t keptCount) {
    const uint32_t warps = blockDim.x / kWarpThreads;
    const Box* ofTurn = candidates + turn * kWarpThreads;
    const Box box = ofTurn[laneInWarp()];
    bool isBeaten = false;
#pragma unroll 4
    for (uint32_t i = warpInBlock(); i < keptCount; i += warps) {
      isBeaten |= rule.overlap(kept[i], box);
    }
    const uint32_t lanes = __ballot_sync(kWholeWarp, isBeaten);
    if (laneInWarp() == 0 && lanes != 0) atomicOr(&beaten[turn], lanes);
    for (uint32_t later = warpInBlock(); later < kWarpThreads; later += warps) {
      const bool isRival = laneInWarp() < later && rule.overlap(box, ofTurn[later]);
      const uint32_t earlier = __ballot_sync(kWholeWarp, isRival);
      if (laneInWarp() == 0) rivals[later] = earlier;
    }
  }
};

// Fills the list numbered blockIdx.x, and returns its length. The block then sees all of it.
template <class Items, class BoxOf>
__device__ __forceinline__ uint32_t suppress(const Suppression& rule, const Items& items,
                                             BoxOf boxOf, const Survivors& lists) {
  __shared__ Turns turns;
  const Survivors list = lists.fromList(blockIdx.x);
  Ranking<Items> ranking(items, rule.candidates, rule.topK);
  uint32_t count = 0;
  while (count < list.limit) {
    const Batch batch = ranking.next();
    if (batch.size == 0) break;
    const bool isCandidate = threadIdx.x < batch.size;
    const Box box = isCandidate ? boxOf(indexIn(batch.key)) : Box{};
    turns.candidates[threadIdx.x] = box;
    if (laneInWarp() == 0) turns.beaten[warpInBlock()] = 0;
    __syncthreads();

    for (uint32_t turn = 0; turn * kWarpThreads < batch.size && count < list.limit; ++turn) {
      turns.test(rule, turn, count <= Turns::kMostHeldSurvivors ? turns.survivors : list.boxes,
                 count);
      __syncthreads();
      if (warpInBlock() == turn) {
        const uint32_t lane = 1U << laneInWarp();
        const bool alive = isCandidate && (turns.beaten[turn] & lane) == 0;
        const uint32_t chosen = chooseInWarp(alive, turns.rivals[laneInWarp()]);
        const uint32_t place = count + __popc(chosen & (lane - 1));
        if ((chosen & lane) != 0 && place < list.limit) {
          if (place < Turns::kMostHeldSurvivors) turns.survivors[place] = box;
          list.boxes[place] = box;
          list.keys[place] = batch.key;
        }
        if (laneInWarp() == 0) turns.count = min(count + __popc(chosen), list.limit);
      }
      __syncthreads();
      count = turns.count;
    }
  }
  if (threadIdx.x == 0) *list.counts = count;
  return count;
}

}  // namespace saker::kernels
