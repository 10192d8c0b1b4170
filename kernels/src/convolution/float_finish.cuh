// The common activations to float32's precision, for kernels that give them code of their own.
#pragma once

#include "convolution/results.cuh"

namespace saker::kernels::convolution {

// In half the instructions of erf. The normal distribution's tail beyond |x| is 2 to the power of a
// fitted polynomial, which is within 2e-8 of it and falls for ever.
__device__ __forceinline__ float floatGelu(float x) {
  constexpr float kCoefficients[] = {
      3.93787304e-5F, -1.86184072e-4F, -1.36929433e-4F, 7.0634135e-3F,
      -0.0524961762F, -0.45920819F,    -1.15110517F,    -1};
  float tail = -2.83502186e-6F;
#pragma unroll
  for (const float coefficient : kCoefficients) tail = tail * fabsf(x) + coefficient;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(tail));
  return x * (x < 0 ? tail : 1 - tail);
}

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
    apply([](float x) { return floatGelu(x); });
  } else if (activation == Activation::Clip) {
    apply([&](float x) { return atMost(atLeast(x, a), b); });
  } else if (activation == Activation::LeakyRelu) {
    apply([&](float x) { return activated<Activation::LeakyRelu>(x, a, 0); });
  } else if (activation == Activation::HardSwish) {
    apply([](float x) { return x * __saturatef((x + 3) * (1.0F / 6)); });
  }
}

}  // namespace saker::kernels::convolution
