// The end of a pooled stem: the maxima of a window's lines go through shared memory, where they are
// pooled along the width.
#pragma once

#include "convolution/hopper/block.cuh"
#include "convolution/hopper/pooled_stem.hpp"
#include "convolution/results.cuh"
#include "shared_tiles.cuh"

namespace saker::kernels::convolution::stem {

inline constexpr int kPixelVectors = kBlockRows / kPackSize;
// Of a pixel's maxima, so that neighbours meet other banks.
inline constexpr int kMaximaPitch = (kPixelVectors + 1) * kVectorBytes;

// Of two pairs of 16 bits. Both pass NaN on.
template <ElementType kType>
__device__ __forceinline__ uint32_t largerOf(uint32_t pair, uint32_t other) {
  if (kType == ElementType::Float16) asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(other));
  if (kType == ElementType::BFloat16) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(other));
  return pair;
}

template <ElementType kType>
__device__ __forceinline__ uint32_t smallerOf(uint32_t pair, uint32_t other) {
  if (kType == ElementType::Float16) asm("min.NaN.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(other));
  if (kType == ElementType::BFloat16) asm("min.NaN.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(other));
  return pair;
}

// The clamp comes after the maximum, with which it commutes.
template <ElementType kType>
__device__ __forceinline__ uint4 clampedMaximum(const Results& results,
                                                const uint4 (&taps)[kPoolTaps]) {
  const auto word = [&](uint32_t uint4::*which) {
    uint32_t most =
        largerOf<kType>(largerOf<kType>(taps[0].*which, taps[1].*which), taps[2].*which);
    if (kType == ElementType::Float16 && which == &uint4::x) {
      // As in clampedUnlessInfinite. Each channel has read all of the input, so two stand for all.
      auto& pair = reinterpret_cast<__half2&>(most);
      pair = __hfma2(pair, __float2half2_rn(0), pair);
    }
    return smallerOf<kType>(largerOf<kType>(most, packAs(kType, results.a, results.a)),
                            packAs(kType, results.b, results.b));
  };
  return {word(&uint4::x), word(&uint4::y), word(&uint4::z), word(&uint4::w)};
}

// The first `count` packs, whose offsets lie `step` apart.
template <ElementType kType, int kPacks>
__device__ __forceinline__ void storePacks(const Results& results, Destination destination,
                                           int step, int count, uint4 (&packs)[kPacks]) {
  float values[kPackSize];
  if (results.output.inPacksOf(kType)) {
    uint16_t* to = static_cast<uint16_t*>(results.output.data) + destination.output;
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      if (i < count) *reinterpret_cast<uint4*>(to + i * step) = packs[i];
    }
  } else if (results.output.inBytePacks()) {
    const auto storeAs = [&](ElementType type) {
      char* to = static_cast<char*>(results.output.data) + destination.output;
      const ByteStore bytes{results.inverseStep, results.zeroPoint};
      float total = 0;
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
        unpackAs(kType, packs[i], values);
        total = zeroIfFinite(values, total);
        const uint2 words{bytes.word(type, values[0], values[1], values[2], values[3]),
                          bytes.word(type, values[4], values[5], values[6], values[7])};
        if (i < count) *reinterpret_cast<uint2*>(to + i * step) = words;
      }
      reportUnlessFinite(results, total);
    };
    results.output.type == ElementType::Int8 ? storeAs(ElementType::Int8)
                                             : storeAs(ElementType::UInt8);
  } else {
#pragma unroll 1
    for (int i = 0; i < min(count, kPacks); ++i, destination.output += step) {
      unpackAs(kType, packs[0], values);
      reportUnlessFinite(results, zeroIfFinite(values));
      storeResults(results, destination, values);
#pragma unroll
      for (int j = 1; j < kPacks; ++j) packs[j - 1] = packs[j];
    }
  }
}

// The first of the convolution's pixels that a pooled one reads along an axis.
__device__ __forceinline__ int firstUnder(const ConvolutionAxis& pool, int pooled) {
  return max(pooled * pool.stride - pool.pad, 0);
}

__device__ __forceinline__ int endUnder(const ConvolutionAxis& pool, int pooled) {
  return min(pooled * pool.stride - pool.pad + pool.taps, pool.input);
}

// As [pixel][filter]. Each word holds two pixels of a filter.
template <int kWords>
__device__ __forceinline__ void storeMaxima(uint32_t to, const uint32_t (&most)[kWords]) {
  to += threadIdx.x % 8 * kMaximaPitch +
        (threadIdx.x / kWarpSize * 2 + threadIdx.x / 8 % 2) * kVectorBytes;
#pragma unroll
  for (int i = 0; i < kWords; i += 2) {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(
                     to + 4 * i * kMaximaPitch),
                 "r"(most[i]), "r"(most[i + 1])
                 : "memory");
  }
}

// Pools a strip's line along its width. `pixel` is its first. Few warps share a scheduler, so a
// thread takes all its pixels at once where the stride is 2.
template <ElementType kType, int kPixels>
__device__ __forceinline__ void poolAcross(const Arguments& arguments, uint32_t maxima,
                                           Pixel pixel) {
  constexpr int kApart = kWarpgroupThreads / kPixelVectors;  // a thread's pixels
  constexpr int kAtOnce = (kPixels / 2 + kApart - 1) / kApart;
  const ConvolutionAxis& pool = arguments.poolWidth;
  const Results& results = arguments.results;
  const int vector = threadIdx.x % kPixelVectors;
  const int channel = blockIdx.y * kBlockRows + vector * kPackSize;
  int& x = pixel.at[kWidth];
  const int end = channel < results.channels ? min(x + arguments.stripPixels, pool.output) : 0;
  maxima += vector * kVectorBytes - firstUnder(pool, x) * kMaximaPitch;
#pragma unroll 1
  for (x += threadIdx.x / kPixelVectors; x < end; x += kAtOnce * kApart) {
    uint4 packs[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      // A pixel beyond the strip repeats its last, as does a tap beyond the window.
      const int pooled = min(x + i * kApart, end - 1);
      const auto tap = [&](int index) {
        const int column = min(firstUnder(pool, pooled) + index, endUnder(pool, pooled) - 1);
        return loadShared(maxima + column * kMaximaPitch);
      };
      packs[i] = clampedMaximum<kType>(results, {tap(0), tap(1), tap(2)});
    }
    storePacks<kType>(results, Destination(results, pixel, channel),
                      kApart * results.output.strides.axes[kWidth], (end - x + kApart - 1) / kApart,
                      packs);
  }
}

}  // namespace saker::kernels::convolution::stem
