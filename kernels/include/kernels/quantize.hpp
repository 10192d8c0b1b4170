// Rounding floats to 8-bit integers.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

struct Quantizing {
  float scale = 1;
  int zeroPoint = 0;
};

// saturate(roundHalfToEven(x / scale) + zeroPoint), from float16 or float32 to Int8 or UInt8 with
// any strides. The output may be longer along axis 1, and is filled there with the integer 0.
cudaError_t quantize(const Gpu& gpu, cudaStream_t stream, const Quantizing& quantizing,
                     const TensorView& input, const TensorView& output);

}  // namespace saker::kernels
