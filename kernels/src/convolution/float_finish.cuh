// The common activations to float32's precision, for kernels that give them code of their own.
#pragma once

#include "convolution/results.cuh"

namespace saker::kernels::convolution {

// Calls `apply` with the function, unless there is none. See hasFloatForm.
template <class Apply>
__device__ __forceinline__ void withFloatActivation(const Results& results, Apply apply) {
  const Activation activation = results.activation;
  const float a = results.a;
  const float b = results.b;
  if (activation == Activation::Relu) {
    apply([](float x) { return atLeast(x, 0); });
  } else if (activation == Activation::Silu) {
    apply([](float x) { return __fdividef(x, 1 + __expf(-x)); });
  } else if (activation == Activation::Gelu) {
    apply([](float x) { return activated<Activation::Gelu>(x, 0, 0); });
  } else if (activation == Activation::Clip) {
    apply([&](float x) { return atMost(atLeast(x, a), b); });
  } else if (activation == Activation::LeakyRelu) {
    apply([&](float x) { return activated<Activation::LeakyRelu>(x, a, 0); });
  } else if (activation == Activation::HardSwish) {
    apply([](float x) { return x * __saturatef((x + 3) * (1.0F / 6)); });
  }
}

}  // namespace saker::kernels::convolution
