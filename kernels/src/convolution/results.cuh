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
    return kCount == kPackSize && residual.inPacks && residual.type == ElementType::Float16;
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

template <int kCount>
__device__ __forceinline__ void storeResults(const Results& results, const Destination& destination,
                                             const float (&values)[kCount]) {
  const Placed& output = results.output;
  const int offset = destination.output;
  if constexpr (kCount == kPackSize) {
    if (output.inPacks) return storePack(output.data, output.type, offset, values);
  } else if constexpr (kCount == 4) {
    if (output.inPacks && output.type == ElementType::Float16) {
      *reinterpret_cast<uint2*>(static_cast<__half*>(output.data) + offset) = {
          packHalves(values[0], values[1]), packHalves(values[2], values[3])};
      return;
    }
    if (output.inPacks) {
      *reinterpret_cast<float4*>(static_cast<float*>(output.data) + offset) = {
          values[0], values[1], values[2], values[3]};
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
