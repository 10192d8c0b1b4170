// Hopper's barriers and asynchronous copies. Shared memory is addressed by 32-bit numbers.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

// True in one lane of the warp, in a way that lets the compiler know it. All lanes must call it.
__device__ __forceinline__ bool electOne() {
  uint32_t elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }"
               : "=r"(elected));
  return elected != 0;
}

struct Barrier {
  uint32_t address;

  __device__ __forceinline__ Barrier operator[](int index) const { return {address + 8 * index}; }

  __device__ __forceinline__ void initialise(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }

  __device__ __forceinline__ void arriveIf(bool condition) const {
    asm volatile(
        "{ .reg .pred chosen; setp.ne.b32 chosen, %1, 0;\n"
        "@chosen mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(address),
        "r"(static_cast<int>(condition))
        : "memory");
  }

  __device__ __forceinline__ void arriveExpecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  // Arrives once this thread's copies so far have landed.
  __device__ __forceinline__ void arriveAfterCopies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  // No wait here lasts long, so after some 2^35 cycles the kernel fails and frees the GPU.
  __device__ __forceinline__ void wait(uint32_t parity) const {
    asm volatile(
        "{ .reg .pred done; .reg .u64 start, elapsed;\n"
        "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@done bra PASSED;\n"
        "mov.u64 start, %%clock64;\n"
        "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@done bra PASSED;\n"
        "mov.u64 elapsed, %%clock64; sub.u64 elapsed, elapsed, start;\n"
        "setp.lt.s64 done, elapsed, 0x800000000;\n"
        "@done bra AGAIN;\n"
        "trap;\n"
        "PASSED: }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// A place in a ring of stages, and the parity of the lap that it is in.
struct RingPosition {
  uint32_t stage = 0;
  uint32_t parity = 0;

  __device__ __forceinline__ static RingPosition after(uint32_t count, const Divisor& stages) {
    const uint32_t stage = stages.split(count);
    return {stage, count & 1};
  }

  __device__ __forceinline__ void advance(const Divisor& stages) {
    if (++stage == stages.value) {
      stage = 0;
      parity ^= 1;
    }
  }
};

// Orders ordinary accesses to shared memory before those of tensor cores and the copy engine.
__device__ __forceinline__ void fenceAsyncProxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void publishBarriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ __forceinline__ void arriveInCluster() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

__device__ __forceinline__ void waitForCluster() {
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

// The same place in another block of the cluster.
__device__ __forceinline__ uint32_t inBlock(uint32_t address, int rank) {
  uint32_t mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

__device__ __forceinline__ void sendWords(uint32_t address, const uint4& four, Barrier arrived) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(address),
      "r"(four.x), "r"(four.y), "r"(four.z), "r"(four.w), "r"(arrived.address)
      : "memory");
}

__device__ __forceinline__ void copyBytes(uint32_t to, const void* from, int bytes, Barrier full) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(full.address)
      : "memory");
}

__device__ __forceinline__ void prefetchBytes(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

__device__ __forceinline__ void prefetchMap(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Copies 4, 8 or 16 bytes, or writes as many zeros.
template <int kBytes>
__device__ __forceinline__ void copyPiece(uint32_t to, const void* from, bool present) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(kBytes),
               "r"(present ? kBytes : 0)
               : "memory");
}

__device__ __forceinline__ void waitForPieces() { asm volatile("cp.async.wait_all;" ::: "memory"); }

__device__ __forceinline__ void copyMatrix(uint32_t to, const CUtensorMap& map, int channel,
                                           int row, Barrier full) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4}], [%2];" ::"r"(to),
      "l"(&map), "r"(full.address), "r"(channel), "r"(row)
      : "memory");
}

__device__ __forceinline__ void storeMatrix(const CUtensorMap& map, int channel, int row,
                                            uint32_t from) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
      "r"(channel), "r"(row), "r"(from)
      : "memory");
}

__device__ __forceinline__ void commitStores() {
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Until this thread's stores have read their shared memory.
__device__ __forceinline__ void waitForStoreSources() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// The pixels that the map walks through from `first` on, each moved by `shift`.
__device__ __forceinline__ void copyWindow2d(uint32_t to, const CUtensorMap& map, int channel,
                                             const Pixel& first, const uint16_t (&shift)[kAxes],
                                             Barrier full) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(full.address), "r"(channel), "r"(first.at[kWidth]), "r"(first.at[kHeight]),
      "r"(first.image), "h"(shift[kWidth]), "h"(shift[kHeight])
      : "memory");
}

__device__ __forceinline__ void copyWindow3d(uint32_t to, const CUtensorMap& map, int channel,
                                             const Pixel& first, const uint16_t (&shift)[kAxes],
                                             Barrier full) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};" ::"r"(to),
      "l"(&map), "r"(full.address), "r"(channel), "r"(first.at[kWidth]), "r"(first.at[kHeight]),
      "r"(first.at[kDepth]), "r"(first.image), "h"(shift[kWidth]), "h"(shift[kHeight]),
      "h"(shift[kDepth])
      : "memory");
}

}  // namespace saker::kernels::convolution
