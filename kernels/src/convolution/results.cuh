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
    values[i] = present ? __ldg(results.bias + channel + i) : 0.0F;
  }
}

template <int kCount>
__device__ __forceinline__ void addResidual(const Results& results, const Pixel& pixel, int channel,
                                            float (&values)[kCount]) {
  const Placed& residual = results.residual;
  const int offset = residual.strides.offsetOf(pixel);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (channel + i < results.channels) {
      values[i] += loadFloat(residual.data, residual.type,
                             offset + (channel + i) * residual.strides.channel);
    }
  }
}

template <int kCount>
__device__ __forceinline__ void storeResults(const Results& results, const Pixel& pixel,
                                             int channel, const float (&values)[kCount]) {
  const Placed& output = results.output;
  const int offset = output.strides.offsetOf(pixel) + channel * output.strides.channel;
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
    if (channel + i < results.channels) {
      storeFloat(output.data, output.type, offset + i * output.strides.channel, values[i]);
    }
  }
}

// `values` are the biased sums of the channels from `channel` on.
template <int kCount>
__device__ __forceinline__ void finish(const Results& results, const Pixel& pixel, int channel,
                                       float (&values)[kCount]) {
  if (results.addsBefore) addResidual(results, pixel, channel, values);
  activate(results, values);
  if (results.addsAfter) addResidual(results, pixel, channel, values);
  storeResults(results, pixel, channel, values);
}

}  // namespace saker::kernels::convolution
