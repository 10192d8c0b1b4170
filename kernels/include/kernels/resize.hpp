// Resizing in any mode, as weighted sums that tables describe.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

struct alignas(8) ResizeTap {
  int32_t index = 0;  // -1 in all of an output's taps stands for the extrapolation value
  float weight = 1;
};

struct ResizeAxis {
  int axis = 0;
  int tapsPerOutput = 1;
  // On the device, for each output position in turn. No kernel may be writing them.
  const ResizeTap* taps = nullptr;
};

inline constexpr int kMaxResizedAxes = 3;

struct Resizing {
  int axisCount = 0;
  ResizeAxis axes[kMaxResizedAxes];
  bool extrapolates = false;  // whether any index is -1
  float extrapolationValue = 0;
};

// Operands have any strides. Other types than float32 and float16 must have one tap for each
// output, and no extrapolation.
cudaError_t resize(const Gpu& gpu, cudaStream_t stream, const Resizing& resizing,
                   const TensorView& input, const TensorView& output);

}  // namespace saker::kernels
