// What precompiled kernels do to a result before they store it:
//   activation(result * scale + bias + addBefore) + addAfter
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
  // In the output's shape, of any type that the output may have and with any strides; unused while
  // data is null.
  // It may be the output itself.
  TensorView residual;
  bool residualAfterActivation = false;

  const float* scales =
      nullptr;              // a value per output channel; for 8-bit input only, which needs it
  float residualScale = 1;  // what 1 stands for in an 8-bit residual
  // An 8-bit output holds saturate(roundHalfToEven(y / outputScale) + zeroPoint).
  float outputScale = 1;
  int zeroPoint = 0;

  // An infinity or a NaN in a float16 input either shows in a float output or sets this to 1,
  // unless it is null. With a float32 output it does the latter.
  uint32_t* notFinite = nullptr;
};

}  // namespace saker::kernels
