// Greedy non-maximum suppression, with a block for each list of candidates. Candidates are tested
// only against survivors, and only until there are enough of those, so no matrix of overlaps is
// made.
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
  float extra;  // 1 for boxes in pixels, whose second corner is inside

  __device__ __forceinline__ bool covers(const Box& earlier, const Box& box) const {
    const Box common{fmaxf(earlier.x1, box.x1), fmaxf(earlier.y1, box.y1),
                     fminf(earlier.x2, box.x2), fminf(earlier.y2, box.y2)};
    const float shared = common.area(extra);
    if (!(shared > 0)) return threshold < 0;
    return shared / (earlier.area(extra) + box.area(extra) - shared) > threshold;
  }

  __device__ __forceinline__ bool anyCovers(const Box* earlier, uint32_t count,
                                            const Box& box) const {
    bool covered = false;
    for (uint32_t i = 0; i < count && !covered; ++i) covered = covers(earlier[i], box);
    return covered;
  }

  // Which lanes survive among their warp's. Their boxes end up at the front of `ofWarp`.
  __device__ __forceinline__ uint32_t settleWarp(bool alive, const Box& box, Box* ofWarp) const {
    uint32_t chosen = 0;
    uint32_t waiting = __ballot_sync(kWholeWarp, alive);
    while (waiting != 0) {
      const uint32_t best = __ffs(static_cast<int>(waiting)) - 1;
      Box& survivor = ofWarp[__popc(chosen)];
      chosen |= 1U << best;
      if (laneInWarp() == best) survivor = box;
      __syncwarp();
      alive = alive && laneInWarp() > best && !covers(survivor, box);
      waiting = __ballot_sync(kWholeWarp, alive);
    }
    return chosen;
  }
};

// Fills the list numbered blockIdx.x, and returns its length. The block then sees all of it.
template <class Items, class BoxOf>
__device__ __forceinline__ uint32_t suppress(const Suppression& rule, const Items& items,
                                             BoxOf boxOf, const Survivors& lists) {
  __shared__ Box staged[kMaxBlockThreads];
  __shared__ uint32_t survivorsOfWarp[kMaxBlockThreads / kWarpThreads];
  const Survivors list = lists.fromList(blockIdx.x);
  Ranking<Items> ranking(items, rule.candidates, rule.topK);
  uint32_t count = 0;
  while (count < list.limit) {
    const Batch batch = ranking.next();
    if (batch.size == 0) break;
    bool alive = threadIdx.x < batch.size;
    const Box box = alive ? boxOf(indexIn(batch.key)) : Box{};

    for (uint32_t first = 0; first < count; first += blockDim.x) {
      const uint32_t size = min(count - first, blockDim.x);
      if (threadIdx.x < size) staged[threadIdx.x] = list.boxes[first + threadIdx.x];
      __syncthreads();
      alive = alive && !rule.anyCovers(staged, size, box);
      __syncthreads();
    }

    // The warps take turns; those still waiting test their boxes against each turn's survivors.
    for (uint32_t turn = 0; turn * kWarpThreads < batch.size && count < list.limit; ++turn) {
      Box* ofTurn = staged + turn * kWarpThreads;
      if (warpInBlock() == turn) {
        const uint32_t chosen = rule.settleWarp(alive, box, ofTurn);
        const uint32_t place = count + __popc(chosen & ((1U << laneInWarp()) - 1));
        if ((chosen >> laneInWarp() & 1) != 0 && place < list.limit) {
          list.boxes[place] = box;
          list.keys[place] = batch.key;
        }
        if (laneInWarp() == 0) survivorsOfWarp[turn] = __popc(chosen);
      }
      __syncthreads();
      count = min(count + survivorsOfWarp[turn], list.limit);
      alive = alive && warpInBlock() > turn && count < list.limit &&
              !rule.anyCovers(ofTurn, survivorsOfWarp[turn], box);
    }
  }
  if (threadIdx.x == 0) *list.counts = count;
  return count;
}

}  // namespace saker::kernels
