// Looks at a tensor on behalf of the runtime, which explains each.
#pragma once

#include "faults.hpp"
#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// The axes of these two should be coalesced, the fastest last.
cudaError_t survey(const Gpu& gpu, cudaStream_t stream, const TensorView& floats, Peaks* peaks,
                   uint32_t* notFinite);
cudaError_t dither(const Gpu& gpu, cudaStream_t stream, const TensorView& halves, uint32_t seed);

cudaError_t sample(const Gpu& gpu, cudaStream_t stream, const TensorView& numbers, float* samples,
                   int count);

}  // namespace saker::kernels
