// The end of a convolution with results of 16 bits, where it is worth code of its own: the common
// activations to that precision, and a call for all the rest.
#pragma once

#include "convolution/results.cuh"

namespace saker::kernels::convolution {

// Both GELUs gate x by an odd polynomial of it. For the one with erf, that is a fit which is within
// 3e-5 of the function, far less than float16 rounds by.
__device__ __forceinline__ float quickGelu(float x, bool withErf) {
  const float square = fminf(x * x, 40.0F);
  const float linear = withErf ? 0.79750788F : 0.79788456F;
  const float cubic = withErf ? 0.03700565F : 0.03567741F;
  const float quintic = withErf ? -0.00035152F : 0.0F;
  return gated(x, x * (linear + square * (cubic + square * quintic)));
}

// Calls `apply` with the function, unless there is none. See hasQuickForm. BFloat16 has no
// overflow for a clamp to hide.
template <ElementType kType = ElementType::Float16, class Apply>
__device__ __forceinline__ void withQuickActivation(const Results& results, Apply apply) {
  if (results.activation == Activation::Silu) {
    apply([](float x) { return gated(x, 0.5F * x); });
  } else if (results.activation == Activation::Relu) {
    apply([&](float x) { return atLeast(x, 0); });
  } else if (results.activation == Activation::Clip) {
    apply([&](float x) {
      return kType == ElementType::BFloat16 ? clamped(results, x)
                                            : clampedUnlessInfinite(results, x);
    });
  } else if (results.activation == Activation::LeakyRelu) {
    apply([&](float x) { return activated<Activation::LeakyRelu>(x, results.a, 0); });
  } else if (results.activation == Activation::HardSwish) {
    apply([](float x) { return x * __saturatef(x * (1.0F / 6) + 0.5F); });
  } else if (results.activation != Activation::None) {
    apply([&](float x) { return quickGelu(x, results.activation == Activation::Gelu); });
  }
}

inline bool finishesQuickly(const Results& results, ElementType type = ElementType::Float16) {
  return hasQuickForm(results.activation) && results.output.inPacksOf(type) &&
         (results.residual.data == nullptr || results.residual.inPacksOf(type));
}

template <ElementType kType>
__device__ __forceinline__ float2 unpackPair(uint32_t word) {
  if (kType == ElementType::Float16) return __half22float2(reinterpret_cast<const __half2&>(word));
  return {__uint_as_float(word << 16), __uint_as_float(word & 0xFFFF0000)};
}

// For several pixels at once, so that there is one branch. Only where finishesQuickly.
template <ElementType kType = ElementType::Float16, int kPixels, int kCount, class Has,
          class DestinationOf>
__device__ __forceinline__ void finishQuickly(const Results& results,
                                              float (&values)[kPixels][kCount], Has has,
                                              DestinationOf destinationOf) {
  using Halves = Vector<uint32_t, kCount / 2>;
  const auto addResidual = [&] {
    const auto* residual = static_cast<const __half*>(results.residual.data);
    Halves added[kPixels] = {};
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      if (has(i)) added[i] = *reinterpret_cast<const Halves*>(residual + destinationOf(i).residual);
    }
#pragma unroll
    for (int i = 0; i < kPixels * kCount / 2; ++i) {
      const float2 pair = unpackPair<kType>(added[2 * i / kCount].words[i % (kCount / 2)]);
      values[2 * i / kCount][2 * i % kCount] += pair.x;
      values[2 * i / kCount][2 * i % kCount + 1] += pair.y;
    }
  };
  if (results.addsBefore) addResidual();
  withQuickActivation<kType>(results, [&](auto function) {
#pragma unroll
    for (int i = 0; i < kPixels * kCount; ++i) {
      values[i / kCount][i % kCount] = function(values[i / kCount][i % kCount]);
    }
  });
  if (results.addsAfter) addResidual();
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    if (has(i)) storeHalves<kType>(results.output.data, destinationOf(i).output, values[i]);
  }
}

// `results` must lie in the kernel's __grid_constant__ arguments.
template <int kCount>
__device__ __noinline__ void finishByCall(const Results& results, Destination destination,
                                          Vector<float, kCount> values) {
  finish(results, destination, values.words);
}

template <ElementType kType = ElementType::Float16, int kPixels, int kCount, class Has,
          class DestinationOf>
__device__ __forceinline__ void finishPixels(const Results& results, bool quickly,
                                             float (&values)[kPixels][kCount], Has has,
                                             DestinationOf destinationOf) {
  if (__builtin_expect(quickly, true))
    return finishQuickly<kType>(results, values, has, destinationOf);
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    Vector<float, kCount> pack;
#pragma unroll
    for (int j = 0; j < kCount; ++j) pack.words[j] = values[i][j];
    if (has(i)) finishByCall(results, destinationOf(i), pack);
  }
}

}  // namespace saker::kernels::convolution
