// Ranking elements, and finding those that are not zero. NaN ranks above every number. Views have
// any strides, and indices are Int64.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// The best along `axis`, as many as `values` has there; of equal ones the first comes first.
// Elements have at most 4 bytes. `indices` is left out if its data is null.
cudaError_t topK(const Gpu& gpu, cudaStream_t stream, const TensorView& input, int axis,
                 bool largest, const TensorView& values, const TensorView& indices,
                 void* workspace);
size_t topKWorkspaceBytes(const TensorView& input, int axis, const TensorView& values);

// Where along `axis` the first, or the last, of the best elements is. They are not Float64.
// `indices` has the input's rank.
cudaError_t indexOfBest(const Gpu& gpu, cudaStream_t stream, const TensorView& input, int axis,
                        bool largest, bool last, const TensorView& indices);

// `positions` is dense [rank, elements]: a column for each element that is not zero, in row-major
// order, and zeros from column `count` on.
cudaError_t nonZero(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                    int64_t* positions, int64_t* count, void* workspace);
size_t nonZeroWorkspaceBytes(const TensorView& input);

}  // namespace saker::kernels
