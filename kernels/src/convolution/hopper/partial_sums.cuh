// Where the blocks of a cluster split a tile's sum, each warp's rows belong to one of them. The
// others send it their partial sums, which it adds in the order of their ranks.
#pragma once

#include "convolution/hopper/async.cuh"
#include "convolution/results.cuh"

namespace saker::kernels::convolution {

struct Ownership {
  int owner;
  int slot;  // among the warps that the owner collects

  __device__ __forceinline__ Ownership(const Divisor& splits, uint32_t warp) {
    owner = splits.split(warp);
    slot = warp;
  }
};

// The part of a block's shared memory that the others write to.
struct Inbox {
  const char* memory;
  uint32_t address;
  Barrier full;  // this warp's own, for one arrival
};

__device__ __forceinline__ uint32_t bitsOf(float sum) { return __float_as_uint(sum); }
__device__ __forceinline__ uint32_t bitsOf(int32_t sum) { return sum; }

template <class Sum, int kCount>
__device__ __forceinline__ void exchangePartials(int splits, int rank, const Ownership& ownership,
                                                 const Inbox& inbox, Sum (&sums)[kCount]) {
  constexpr int kLanes = 32;
  constexpr int kLineBytes = kLanes * sizeof(float4);
  constexpr int kPartialBytes = kCount / 4 * kLineBytes;
  const int senders = splits - 1;
  const int lane = threadIdx.x % kLanes;
  const int offset = ownership.slot * senders * kPartialBytes + lane * sizeof(float4);
  if (rank != ownership.owner) {
    const int sender = rank - (rank > ownership.owner ? 1 : 0);
    const uint32_t to = inBlock(inbox.address + offset + sender * kPartialBytes, ownership.owner);
    const Barrier arrived{inBlock(inbox.full.address, ownership.owner)};
#pragma unroll
    for (int i = 0; i < kCount / 4; ++i) {
      const Sum* four = sums + 4 * i;
      sendWords(to + i * kLineBytes,
                {bitsOf(four[0]), bitsOf(four[1]), bitsOf(four[2]), bitsOf(four[3])}, arrived);
    }
    return;
  }
  if (lane == 0) inbox.full.arriveExpecting(senders * kPartialBytes);
  inbox.full.wait(0);
  const auto* partial = reinterpret_cast<const Vector<Sum, 4>*>(inbox.memory + offset);
#pragma unroll 1
  for (int sender = 0; sender < senders; ++sender, partial += kCount / 4 * kLanes) {
#pragma unroll
    for (int i = 0; i < kCount / 4; ++i) {
      const Vector<Sum, 4> four = partial[i * kLanes];
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[4 * i + j] += four.words[j];
    }
  }
}

}  // namespace saker::kernels::convolution
