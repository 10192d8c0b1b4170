// Rounding floats to 8 bits.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// saturate(roundHalfToEven(x / scale) + zeroPoint) for Int8 and UInt8. For Float8 it is the nearest
// to x / scale, which also saturates.
struct Quantizing {
  float scale = 1;
  int zeroPoint = 0;
  uint32_t* notFinite = nullptr;  // unless null, is set to 1 by an infinity or a NaN
};

// From float16 or float32, with any strides. The output may be longer along axis 1, and is filled
// there with the integer 0.
cudaError_t quantize(const Gpu& gpu, cudaStream_t stream, const Quantizing& quantizing,
                     const TensorView& input, const TensorView& output);

}  // namespace saker::kernels
