// Padding and cropping.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// In the order of the graph's modes.
enum class PadMode : uint8_t { Constant, Reflect, Edge, Wrap };

struct Padding {
  PadMode mode = PadMode::Constant;
  // What is added before each axis; the output's size says what is added after it. A negative
  // amount crops, before anything is added.
  int64_t begin[kMaxRank] = {};
  uint64_t valueBits = 0;  // the constant, as the output stores it
};

// Operands have any type and strides.
cudaError_t pad(const Gpu& gpu, cudaStream_t stream, const Padding& padding,
                const TensorView& input, const TensorView& output);

}  // namespace saker::kernels
