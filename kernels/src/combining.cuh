// Combining two values in a way that is chosen at run time.
#pragma once

#include "elements.cuh"
#include "kernels/reduce.hpp"

namespace saker::kernels {

struct AnyKind {
  ReduceKind kind;
  __device__ explicit AnyKind(ReduceKind which) : kind(which) {}

  template <class T>
  __device__ __forceinline__ T operator()(T a, T b) const {
    if (kind == ReduceKind::Max) return larger(a, b);
    if (kind == ReduceKind::Min) return smaller(a, b);
    return kind == ReduceKind::Product ? a * b : a + b;
  }
};

}  // namespace saker::kernels
