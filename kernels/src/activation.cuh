// The activations of the function table, in float32.
#pragma once

#include "kernels/epilogue.hpp"

namespace saker::kernels {

template <Activation kActivation>
__device__ __forceinline__ float activated(float x, float a, float b) {
  using T = float;
#define SAKER_APPLY(name, expression) \
  if constexpr (kActivation == Activation::name) x = (expression);
  SAKER_ACTIVATIONS(SAKER_APPLY)
#undef SAKER_APPLY
  return x;
}

template <Activation kActivation, class Settings, int kCount>
__device__ __forceinline__ void activateAs(const Settings& settings, float (&values)[kCount]) {
#pragma unroll
  for (float& value : values) value = activated<kActivation>(value, settings.a, settings.b);
}

// `settings` has the members `activation`, `a` and `b` of an Epilogue.
template <class Settings, int kCount>
__device__ __forceinline__ void activate(const Settings& settings, float (&values)[kCount]) {
  switch (settings.activation) {
#define SAKER_CASE(name, expression) \
  case Activation::name:             \
    return activateAs<Activation::name>(settings, values);
    SAKER_ACTIVATIONS(SAKER_CASE)
#undef SAKER_CASE
    case Activation::None:
      return;
  }
}

}  // namespace saker::kernels
