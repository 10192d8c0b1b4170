// cuDNN's plans as kernels. Their operands are in the order that cudnn_plans.hpp gives.
#pragma once

#include "libraries/cudnn_plans.hpp"
#include "primitive.hpp"

namespace saker::cuda {

// With the engine that the heuristics rank as `engine`, among the first `engines`, which are all
// planned at once. Nothing past the last; fails with cuDNN's reason if there is not even a first.
std::optional<Kernel> cudnnKernel(Context& context, const CudnnConvolution& convolution,
                                  size_t engine, size_t engines);
std::optional<Kernel> cudnnKernel(Context& context, const CudnnAttention& attention, size_t engine,
                                  size_t engines);

// cuDNN tells layouts by their strides, those of axes of size 1 included. This gives such axes the
// strides that they would have if they were packed in `order`, which goes from slowest to fastest.
Layout withPackedUnitAxes(Layout layout, const Ints& order);

}  // namespace saker::cuda
