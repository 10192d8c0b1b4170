// Handing a block the best of many items, in order, a batch at a time. A radix select finds each
// batch, so items that are never asked for are never sorted.
#pragma once

#include "block_scan.cuh"
#include "elements.cuh"

namespace saker::kernels {

// Orders as the numbers do, with NaN above all of them.
__device__ __forceinline__ uint32_t rankOf(float value) {
  constexpr uint32_t kSign = 0x80000000U;
  if (value != value) return ~0U;
  const uint32_t bits = value == 0 ? 0 : __float_as_uint(value);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

// An item's rank above its inverted index: the greater key is better, and no two are equal.
using Key = uint64_t;
inline constexpr Key kNoKey = 0;

__device__ __forceinline__ Key keyOf(uint32_t rank, uint32_t index) {
  return Key{rank} << 32 | ~index;
}
__device__ __forceinline__ uint32_t rankIn(Key key) { return static_cast<uint32_t>(key >> 32); }
__device__ __forceinline__ uint32_t indexIn(Key key) { return ~static_cast<uint32_t>(key); }
__device__ __forceinline__ float scoreIn(Key key) {
  const auto rank = static_cast<int32_t>(rankIn(key));
  return __uint_as_float(rank < 0 ? rank & INT32_MAX : ~rank);
}

// Items with a float score each, at offsetOf(index), of which those that `admits` take part.
template <class OffsetOf, class Admits>
struct ScoredItems {
  Place scores;
  OffsetOf offsetOf;
  Admits admits;

  __device__ __forceinline__ Floats<1> fetch(uint32_t index) const {
    Floats<1> stored;
    stored.fetch(scores, offsetOf(index));
    return stored;
  }
  __device__ __forceinline__ Key key(const Floats<1>& stored, uint32_t index) const {
    float score[1];
    stored.unpack(scores.type, score);
    return admits(score[0]) ? keyOf(rankOf(score[0]), index) : kNoKey;
  }
};

template <class OffsetOf, class Admits>
__device__ __forceinline__ ScoredItems<OffsetOf, Admits> scoredItems(Place scores,
                                                                     OffsetOf offsetOf,
                                                                     Admits admits) {
  return {scores, offsetOf, admits};
}

// Thread i gets the i-th greatest key. Those of the threads from `count` on are kNoKey.
__device__ __forceinline__ Key sortAcrossThreads(Key key, uint32_t count, Key* exchange) {
  for (uint32_t run = 2; run / 2 < count; run *= 2) {
    for (uint32_t distance = run / 2; distance > 0; distance /= 2) {
      Key other;
      if (distance < kWarpThreads) {
        other = __shfl_xor_sync(kWholeWarp, key, distance);
      } else {
        exchange[threadIdx.x] = key;
        __syncthreads();
        other = exchange[threadIdx.x ^ distance];
        __syncthreads();
      }
      const bool wantsGreater = ((threadIdx.x & run) == 0) == ((threadIdx.x & distance) == 0);
      if ((other > key) == wantsGreater) key = other;
    }
  }
  return key;
}

struct Batch {
  uint32_t size;
  Key key;  // thread i has the batch's i-th
};

// `Items` has fetch(index), which loads, and key(fetched, index), which is kNoKey for an item that
// takes no part. The block comes from blockFor, and all its threads make the same calls.
template <class Items>
class Ranking {
 public:
  __device__ Ranking(const Items& items, uint32_t count, uint32_t wanted)
      : items_(items), count_(count), wanted_(wanted) {}

  // Empty once all that were wanted, or all there are, have been handed out.
  __device__ Batch next() {
    __shared__ Key keys[kMaxBlockThreads];
    __shared__ uint32_t found;
    if (wanted_ == 0 || ceiling_ == kNoKey) return {0, kNoKey};
    const Key floor = count_ <= blockDim.x ? kNoKey + 1 : findFloor();
    if (threadIdx.x == 0) found = 0;
    __syncthreads();
    forEachKeyIn(floor, ceiling_, [&](Key key) { keys[atomicAdd(&found, 1U)] = key; });
    __syncthreads();
    const uint32_t size = found;
    const Key unsorted = threadIdx.x < size ? keys[threadIdx.x] : kNoKey;
    __syncthreads();
    const Batch batch{min(size, wanted_), sortAcrossThreads(unsorted, size, keys)};
    ceiling_ = floor - 1;
    wanted_ -= batch.size;
    return batch;
  }

 private:
  static constexpr int kDigitBits = 11;
  static constexpr uint32_t kBins = 1U << kDigitBits;

  // The first bin at which the running count reaches some number.
  struct Crossing {
    uint32_t bin;  // kBins if there is none
    uint32_t before;
    uint32_t inside;
  };

  template <class Visit>
  __device__ __forceinline__ void forEachKeyIn(Key low, Key high, Visit visit) const {
    constexpr int kLoadsInFlight = 8;
    for (uint32_t first = threadIdx.x; first < count_; first += kLoadsInFlight * blockDim.x) {
      decltype(items_.fetch(0)) fetched[kLoadsInFlight];
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) {
        fetched[k] = items_.fetch(min(first + k * blockDim.x, count_ - 1));
      }
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) {
        const uint32_t index = first + k * blockDim.x;
        if (index >= count_) break;
        const Key key = items_.key(fetched[k], index);
        if (key >= low && key <= high) visit(key);
      }
    }
  }

  // Bin 0 holds the keys from `high` down, and each bin spans 2^shift keys.
  __device__ Crossing countInBins(Key low, Key high, int shift, uint32_t needed) const {
    __shared__ uint32_t bins[kBins];
    __shared__ Crossing crossing;
    for (uint32_t bin = threadIdx.x; bin < kBins; bin += blockDim.x) bins[bin] = 0;
    __syncthreads();
    if (threadIdx.x == 0) crossing = {kBins, 0, 0};
    forEachKeyIn(low, high, [&](Key key) { atomicAdd(&bins[(high - key) >> shift], 1U); });
    __syncthreads();

    const uint32_t binsPerThread = kBins / blockDim.x;
    uint32_t bin = threadIdx.x * binsPerThread;
    uint32_t own = 0;
    for (uint32_t i = 0; i < binsPerThread; ++i) own += bins[bin + i];
    uint32_t before = scanBlock(own).before;
    if (before < needed && before + own >= needed) {
      while (before + bins[bin] < needed) before += bins[bin++];
      crossing = {bin, before, bins[bin]};
    }
    __syncthreads();
    const Crossing found = crossing;
    __syncthreads();  // the next round starts by writing shared memory
    return found;
  }

  // A key such that those from it to the ceiling fit the block, and are enough to be worth a batch.
  __device__ Key findFloor() const {
    uint32_t needed = wanted_ <= blockDim.x ? wanted_ : blockDim.x * 3 / 4;
    uint32_t room = blockDim.x;
    Key low = kNoKey + 1;
    Key high = ceiling_;
    while (true) {
      const int shift = max(64 - __clzll(static_cast<int64_t>(high - low)) - kDigitBits, 0);
      const Crossing crossing = countInBins(low, high, shift, needed);
      if (crossing.bin == kBins) return low;
      high -= Key{crossing.bin} << shift;
      low = high - smaller(high - low, (Key{1} << shift) - 1);
      if (crossing.before + crossing.inside <= room) return low;
      needed -= crossing.before;
      room -= crossing.before;
    }
  }

  Items items_;
  uint32_t count_;
  uint32_t wanted_;
  Key ceiling_ = ~kNoKey;  // all keys above it have been handed out
};

// Calls visit(place, key) for each of the `wanted` best items, on some thread.
template <class Items, class Visit>
__device__ __forceinline__ void forEachOfBest(const Items& items, uint32_t count, uint32_t wanted,
                                              Visit visit) {
  Ranking<Items> ranking(items, count, wanted);
  for (uint32_t place = 0;;) {
    const Batch batch = ranking.next();
    if (batch.size == 0) return;
    if (threadIdx.x < batch.size) visit(place + threadIdx.x, batch.key);
    place += batch.size;
  }
}

}  // namespace saker::kernels
