// What precompiled kernels do to a result before they store it:
//   activation(result + bias + addBefore) + addAfter
#pragma once

#include "function_table.hpp"
#include "kernels/tensor_view.hpp"

namespace saker::kernels {

enum class Activation : uint8_t {
  None,
#define SAKER_ENUMERATOR(name, expression) name,
  SAKER_ACTIVATIONS(SAKER_ENUMERATOR)
#undef SAKER_ENUMERATOR
};

struct Epilogue {
  const float* bias = nullptr;  // a value per output channel, or null
  Activation activation = Activation::None;
  float a = 0;  // the activation's attributes
  float b = 0;
  // In the output's shape, as float16 or float32 with any strides; unused while data is null.
  TensorView residual;
  bool residualAfterActivation = false;
};

}  // namespace saker::kernels
