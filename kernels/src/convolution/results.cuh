// The last steps of a convolution for a few neighbouring channels of one pixel, with any types and
// strides: residual, activation and store.
#pragma once

#include "access.cuh"
#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

template <Activation kActivation>
__device__ __forceinline__ float activated(float x, float a, float b) {
  using T = float;
#define SAKER_APPLY(name, expression) \
  if constexpr (kActivation == Activation::name) x = (expression);
  SAKER_ACTIVATIONS(SAKER_APPLY)
#undef SAKER_APPLY
  return x;
}

template <Activation kActivation, int kCount>
__device__ __forceinline__ void activateAs(const Results& results, float (&values)[kCount]) {
#pragma unroll
  for (float& value : values) value = activated<kActivation>(value, results.a, results.b);
}

template <int kCount>
__device__ __forceinline__ void activate(const Results& results, float (&values)[kCount]) {
  switch (results.activation) {
#define SAKER_CASE(name, expression) \
  case Activation::name:             \
    return activateAs<Activation::name>(results, values);
    SAKER_ACTIVATIONS(SAKER_CASE)
#undef SAKER_CASE
    case Activation::None:
      return;
  }
}

// x * sigmoid(2 * t) to the precision of float16, with one special-function instruction where the
// quotient needs two.
__device__ __forceinline__ float gated(float x, float t) {
  const float half = 0.5F * x;
  asm("tanh.approx.f32 %0, %0;" : "+f"(t));
  return half * t + half;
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

// Loading float16 packs does not wait for them, so it can be done well ahead of adding.
template <int kCount>
struct Residual {
  uint4 halves = {};

  __device__ __forceinline__ static bool isEarly(const Placed& residual) {
    return kCount == kPackSize && residual.inHalfPacks();
  }

  __device__ __forceinline__ void load(const Results& results, const Destination& destination) {
    if (!isEarly(results.residual)) return;
    halves = *reinterpret_cast<const uint4*>(static_cast<const __half*>(results.residual.data) +
                                             destination.residual);
  }

  __device__ __forceinline__ void addTo(const Results& results, const Destination& destination,
                                        float (&values)[kCount]) const {
    const Placed& residual = results.residual;
    float added[kPackSize];
    unpackHalves(halves, added);
    if (__builtin_expect(!isEarly(residual), kCount != kPackSize)) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (destination.channel + i >= results.channels) continue;
        added[i] = loadFloat(residual.data, residual.type,
                             destination.residual + i * residual.strides.channel);
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] += added[i];
  }
};

template <class Word, int kCount>
struct alignas(sizeof(Word) * kCount < 16 ? sizeof(Word) * kCount : 16) Vector {
  Word words[kCount];
};

template <int kCount>
__device__ __forceinline__ void storeHalves(void* data, int offset, const float (&values)[kCount]) {
  Vector<uint32_t, kCount / 2> pack;
#pragma unroll
  for (int i = 0; i < kCount / 2; ++i) pack.words[i] = packHalves(values[2 * i], values[2 * i + 1]);
  *reinterpret_cast<decltype(pack)*>(static_cast<__half*>(data) + offset) = pack;
}

template <int kCount>
__device__ __forceinline__ void storeResults(const Results& results, const Destination& destination,
                                             const float (&values)[kCount]) {
  const Placed& output = results.output;
  const int offset = destination.output;
  if constexpr (kCount > 1) {
    if (output.inHalfPacks()) return storeHalves(output.data, offset, values);
    if (output.inPacks) {
      Vector<float, kCount> pack;
#pragma unroll
      for (int i = 0; i < kCount; ++i) pack.words[i] = values[i];
      *reinterpret_cast<decltype(pack)*>(static_cast<float*>(output.data) + offset) = pack;
      return;
    }
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (destination.channel + i < results.channels) {
      storeFloat(output.data, output.type, offset + i * output.strides.channel, values[i]);
    }
  }
}

// Only if results.isUsual. The general finish takes some 300 cycles longer to find its way.
template <int kCount>
__device__ __forceinline__ void finishUsual(const Results& results, int offset,
                                            const Residual<kCount>& residual,
                                            float (&values)[kCount]) {
  float added[kPackSize];
  unpackHalves(residual.halves, added);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float x = kCount == kPackSize && results.addsBefore ? values[i] + added[i] : values[i];
    const float y = results.activation == Activation::Silu
                        ? gated(x, 0.5F * x)
                        : activated<Activation::Clip>(x, results.a, results.b);
    values[i] = kCount == kPackSize && results.addsAfter ? y + added[i] : y;
  }
  storeHalves(results.output.data, offset, values);
}

// `values` are the biased sums.
template <int kCount>
__device__ __forceinline__ void finish(const Results& results, const Destination& destination,
                                       const Residual<kCount>& residual, float (&values)[kCount]) {
  if (results.addsBefore) residual.addTo(results, destination, values);
  activate(results, values);
  if (results.addsAfter) residual.addTo(results, destination, values);
  storeResults(results, destination, values);
}

template <int kCount>
__device__ __forceinline__ void finish(const Results& results, const Destination& destination,
                                       float (&values)[kCount]) {
  Residual<kCount> residual;
  residual.load(results, destination);
  finish(results, destination, residual, values);
}

}  // namespace saker::kernels::convolution
