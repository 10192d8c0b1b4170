// Max and average pooling.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

struct PoolAxis {
  int kernel = 1;
  int stride = 1;
  int dilation = 1;
  int padBegin = 0;
  int padEnd = 0;
};

struct Pooling {
  bool average = false;
  bool countPadding = false;
  PoolAxis axes[3];  // one for each spatial axis
};

// Both are [N,C,...] with 1 to 3 spatial axes, as float32 or float16 with any strides.
cudaError_t pool(const Gpu& gpu, cudaStream_t stream, const Pooling& pooling,
                 const TensorView& input, const TensorView& output);

// Where each window's first maximum is, as an Int64 offset into the input if that were dense. With
// `columnMajor`, the first spatial axis counts as the fastest. NaN ranks above every number.
cudaError_t poolIndices(const Gpu& gpu, cudaStream_t stream, const Pooling& pooling,
                        bool columnMajor, const TensorView& input, const TensorView& indices);

}  // namespace saker::kernels
