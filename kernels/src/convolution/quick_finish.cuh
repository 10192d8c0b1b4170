// The end of a convolution with float results, where it is worth code of its own: the common
// activations to those results' precision, and a call for all the rest.
#pragma once

#include <type_traits>

#include "convolution/float_finish.cuh"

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
  if constexpr (kType == ElementType::Float32) {
    withFloatActivation(results, apply);
  } else if (results.activation == Activation::Silu) {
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
  const bool hasForm = type == ElementType::Float32
                           ? hasFloatForm(results.activation) && results.notFinite == nullptr
                           : hasQuickForm(results.activation);
  return hasForm && results.output.inPacksOf(type) &&
         (results.residual.data == nullptr || results.residual.inPacksOf(type));
}

// Neighbouring channels of a pixel, as they lie in memory.
template <ElementType kType, int kCount>
struct StoredPack {
  static constexpr bool kIsWide = kType == ElementType::Float32;
  using Element = std::conditional_t<kIsWide, float, uint16_t>;
  using Words = Vector<uint32_t, kIsWide ? kCount : kCount / 2>;
  Words bits;

  __device__ __forceinline__ static StoredPack at(const void* data, int offset = 0) {
    return {*reinterpret_cast<const Words*>(static_cast<const Element*>(data) + offset)};
  }

  __device__ __forceinline__ float2 pair(int i) const {
    if constexpr (kIsWide) {
      return {__uint_as_float(bits.words[2 * i]), __uint_as_float(bits.words[2 * i + 1])};
    } else {
      return unpackPair(kType, bits.words[i]);
    }
  }
};

// For several pixels at once, so that there is one branch. Only where finishesQuickly.
template <ElementType kType = ElementType::Float16, int kPixels, int kCount, class Has,
          class DestinationOf>
__device__ __forceinline__ void finishQuickly(const Results& results,
                                              float (&values)[kPixels][kCount], Has has,
                                              DestinationOf destinationOf) {
  using Pack = StoredPack<kType, kCount>;
  const auto addResidual = [&] {
    Pack added[kPixels] = {};
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      if (has(i)) added[i] = Pack::at(results.residual.data, destinationOf(i).residual);
    }
#pragma unroll
    for (int i = 0; i < kPixels * kCount / 2; ++i) {
      const float2 pair = added[2 * i / kCount].pair(i % (kCount / 2));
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
    if (has(i)) storeFloats<kType>(results.output.data, destinationOf(i).output, values[i]);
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
