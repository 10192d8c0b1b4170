// The last steps of a convolution for a few neighbouring channels of one pixel, with any types and
// strides: residual, activation and store.
#pragma once

#include "access.cuh"
#include "activation.cuh"
#include "bytes.cuh"
#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

__device__ __forceinline__ float quickTanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// x * sigmoid(2 * t) to the precision of float16, with one special-function instruction where the
// quotient needs two.
__device__ __forceinline__ float gated(float x, float t) {
  const float half = 0.5F * x;
  return half * quickTanh(t) + half;
}

// For sums that are halved at no cost, in their weights or their scale.
__device__ __forceinline__ float siluOfTwice(float x) { return x * quickTanh(x) + x; }

// One instruction each, where a comparison takes two. They pass NaN on.
__device__ __forceinline__ float atLeast(float x, float bound) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(bound));
  return x;
#else
  return x < bound ? bound : x;
#endif
}

__device__ __forceinline__ float atMost(float x, float bound) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(bound));
  return x;
#else
  return x > bound ? bound : x;
#endif
}

__device__ __forceinline__ float clamped(const Results& results, float x) {
  return atMost(atLeast(x, results.a), results.b);
}

// An infinity becomes a NaN, which the clamp cannot hide. That costs less than reporting it here.
__device__ __forceinline__ float clampedUnlessInfinite(const Results& results, float x) {
  return clamped(results, __fmaf_rn(x, 0, x));
}

// See Results::isUsual.
__device__ __forceinline__ float activatedUsually(const Results& results, float x) {
  return results.activation == Activation::Silu ? gated(x, 0.5F * x)
                                                : clampedUnlessInfinite(results, x);
}

// An activation may hide an overflow in the input, so the sums are looked at before it.
__device__ __forceinline__ void reportUnlessFinite(const Results& results, float sum) {
  if (__builtin_expect(!isfinite(sum), false) && results.notFinite != nullptr) {
    *results.notFinite = 1;
  }
}

// Zero, or a NaN if `earlier` is one or a value is not finite. A plain total costs as much, but
// large values would make it infinite.
template <int kCount>
__device__ __forceinline__ float zeroIfFinite(const float (&values)[kCount], float earlier = 0) {
  float parts[] = {earlier, 0};
#pragma unroll
  for (int i = 0; i < kCount; ++i) parts[i % 2] = __fmaf_rn(values[i], 0, parts[i % 2]);
  return kCount > 1 ? parts[0] + parts[1] : parts[0];
}

// Whose bias and scale a channel has, in a kernel for 8-bit input. Any channel has one.
__device__ __forceinline__ int filterOf(const Results& results, uint32_t channel) {
  return results.filters.split(channel);
}

__device__ __forceinline__ float loadElement(const void* data, ElementType type, int offset) {
  if (!holdsBytes(type)) return loadFloat(data, type, offset);
  return byteAsFloat(type, static_cast<const uint8_t*>(data)[offset], 0);
}

// The bias of the channels from `channel` on, and zeros where there is none.
template <int kCount>
__device__ __forceinline__ void loadBias(const Results& results, int channel,
                                         float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const bool present = results.bias != nullptr && channel + i < results.channels;
    values[i] = present ? results.bias[channel + i] : 0.0F;
  }
}

template <int kCount>
__device__ __forceinline__ void loadBiasAndScales(const Results& results, int channel,
                                                  float (&bias)[kCount], float (&scales)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const int filter = filterOf(results, channel + i);
    bias[i] = results.bias != nullptr ? results.bias[filter] : 0.0F;
    scales[i] = results.scales[filter];
  }
}

// Where the channels of a pixel from `channel` on lie.
struct Destination {
  int channel;
  int output;
  int residual;

  __device__ __forceinline__ Destination(const Results& results, const Pixel& pixel, int channel)
      : channel(channel),
        output(results.output.strides.offsetOf(pixel) + channel * results.output.strides.channel),
        residual(results.residual.strides.offsetOf(pixel) +
                 channel * results.residual.strides.channel) {}
};

// Loading packs does not wait for them, so it can be done well ahead of adding.
template <int kCount>
struct Residual {
  uint4 bits = {};

  __device__ __forceinline__ void load(const Results& results, const Destination& destination) {
    if (kCount != kPackSize) return;
    const Placed& residual = results.residual;
    if (residual.inHalfPacks()) {
      bits = *reinterpret_cast<const uint4*>(static_cast<const __half*>(residual.data) +
                                             destination.residual);
    } else if (residual.inBytePacks()) {
      reinterpret_cast<uint2&>(bits) = *reinterpret_cast<const uint2*>(
          static_cast<const char*>(residual.data) + destination.residual);
    }
  }

  template <bool kInBytes>
  __device__ __forceinline__ void unpack(const Results& results, float (&values)[kPackSize]) const {
    if constexpr (kInBytes) {
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) {
        values[i] = byteAsFloat(results.residual.type, i < 4 ? bits.x : bits.y, i % 4);
      }
    } else {
      unpackHalves(bits, values);
    }
  }

  __device__ __forceinline__ void addTo(const Results& results, const Destination& destination,
                                        float (&values)[kCount]) const {
    const Placed& residual = results.residual;
    float added[kPackSize] = {};
    if (kCount == kPackSize && residual.inHalfPacks()) {
      unpack<false>(results, added);
    } else if (kCount == kPackSize && residual.inBytePacks()) {
      unpack<true>(results, added);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (destination.channel + i >= results.channels) continue;
        added[i] = loadElement(residual.data, residual.type,
                               destination.residual + i * residual.strides.channel);
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] += added[i] * results.residualScale;
  }
};

template <class Word, int kCount>
struct alignas(sizeof(Word) * kCount < 16 ? sizeof(Word) * kCount : 16) Vector {
  Word words[kCount];
};

template <ElementType kType = ElementType::Float16, int kCount>
__device__ __forceinline__ void storeFloats(void* data, int offset, const float (&values)[kCount]) {
  if constexpr (kType == ElementType::Float32) {
    Vector<float, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack.words[i] = values[i];
    *reinterpret_cast<decltype(pack)*>(static_cast<float*>(data) + offset) = pack;
  } else {
    Vector<uint32_t, kCount / 2> pack;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i)
      pack.words[i] = packAs(kType, values[2 * i], values[2 * i + 1]);
    *reinterpret_cast<decltype(pack)*>(static_cast<__half*>(data) + offset) = pack;
  }
}

// Four elements to a word. Only the kernels for Float8 input write that type, and older cards have
// none of them.
template <bool kMayBeFloat8 = true, int kCount>
__device__ __forceinline__ Vector<uint32_t, (kCount + 3) / 4> quantized(
    const Results& results, const float (&values)[kCount]) {
  const auto steps = [&](int i) {
    return values[i % kCount] * results.inverseStep + results.zeroPoint;
  };
  Vector<uint32_t, (kCount + 3) / 4> pack;
#pragma unroll
  for (int i = 0; i < kCount; i += 4) {
#if __CUDA_ARCH__ >= 890
    if (kMayBeFloat8 && results.output.type == ElementType::Float8) {
      pack.words[i / 4] = roundToFloat8(steps(i), steps(i + 1), steps(i + 2), steps(i + 3));
      continue;
    }
#endif
    pack.words[i / 4] =
        roundToBytes(results.output.type, steps(i), steps(i + 1), steps(i + 2), steps(i + 3));
  }
  return pack;
}

template <bool kMayBeFloat8 = true, int kCount>
__device__ __forceinline__ void storeBytes(const Results& results, int offset,
                                           const float (&values)[kCount]) {
  auto pack = quantized<kMayBeFloat8>(results, values);
  void* to = static_cast<char*>(results.output.data) + offset;
  if constexpr (kCount == 2) {
    *static_cast<uint16_t*>(to) = static_cast<uint16_t>(pack.words[0]);
  } else {
    *static_cast<decltype(pack)*>(to) = pack;
  }
}

template <int kCount>
__device__ __forceinline__ void storeResults(const Results& results, const Destination& destination,
                                             const float (&values)[kCount]) {
  const Placed& output = results.output;
  const int offset = destination.output;
  if constexpr (kCount > 1) {
    if (output.inHalfPacks()) return storeFloats(output.data, offset, values);
    if (output.inBytePacks()) return storeBytes(results, offset, values);
    if (output.inPacksOf(ElementType::Float32))
      return storeFloats<ElementType::Float32>(output.data, offset, values);
  }
  if (holdsBytes(output.type)) {
    const auto pack = quantized(results, values);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (destination.channel + i >= results.channels) break;
      static_cast<uint8_t*>(output.data)[offset + i * output.strides.channel] =
          static_cast<uint8_t>(pack.words[i / 4] >> i % 4 * 8);
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (destination.channel + i < results.channels) {
      storeFloat(output.data, output.type, offset + i * output.strides.channel, values[i]);
    }
  }
}

// Only in a usual case. The general finish takes some 300 cycles longer to find its way.
template <bool kInBytes, int kCount>
__device__ __forceinline__ void finishUsual(const Results& results, int offset,
                                            const Residual<kCount>& residual,
                                            float (&values)[kCount]) {
  float added[kPackSize];
  residual.template unpack<kInBytes>(results, added);
  const float step = kInBytes ? results.residualScale : 1;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float x =
        kCount == kPackSize && results.addsBefore ? values[i] + added[i] * step : values[i];
    const float y = activatedUsually(results, x);
    values[i] = kCount == kPackSize && results.addsAfter ? y + added[i] * step : y;
  }
  if constexpr (kInBytes) {
    storeBytes<false>(results, offset, values);
  } else {
    storeFloats(results.output.data, offset, values);
  }
}

// `values` are the biased sums.
template <int kCount>
__device__ __forceinline__ void finish(const Results& results, const Destination& destination,
                                       const Residual<kCount>& residual, float (&values)[kCount]) {
  if (results.addsBefore) residual.addTo(results, destination, values);
  const float before = zeroIfFinite(values);
  activate(results, values);
  if (results.addsAfter) residual.addTo(results, destination, values);
  storeResults(results, destination, values);
  reportUnlessFinite(results, zeroIfFinite(values, before));
}

template <int kCount>
__device__ __forceinline__ void finish(const Results& results, const Destination& destination,
                                       float (&values)[kCount]) {
  Residual<kCount> residual;
  residual.load(results, destination);
  finish(results, destination, residual, values);
}

}  // namespace saker::kernels::convolution
