// Combining the elements along some axes.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// In the order of the graph's kinds.
enum class ReduceKind : uint8_t { Sum, Mean, Max, Min, Product };

// The output has the input's rank, and size 1 along the axes to reduce. Both have any strides, and
// hold floats, or else Bools or integers of one type other than UInt64.
cudaError_t reduce(const Gpu& gpu, cudaStream_t stream, ReduceKind kind, const TensorView& input,
                   const TensorView& output, void* workspace);
// The sum or the mean of the products of two floats of one shape.
cudaError_t reduceProducts(const Gpu& gpu, cudaStream_t stream, ReduceKind kind,
                           const TensorView& input, const TensorView& factor,
                           const TensorView& output, void* workspace);
size_t reduceWorkspaceBytes(const TensorView& input, const TensorView& output);

struct Accumulation {
  int axis = 0;
  bool product = false;
  bool exclusive = false;  // an element is left out of its own result
  bool reverse = false;
};

// Running sums or products, of the types that reduce takes.
cudaError_t accumulate(const Gpu& gpu, cudaStream_t stream, const Accumulation& settings,
                       const TensorView& input, const TensorView& output);

}  // namespace saker::kernels
