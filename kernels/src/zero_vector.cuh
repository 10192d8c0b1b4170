// What is read in place of padding, so that no load has a condition.
#pragma once

#include <cuda_runtime.h>

namespace saker::kernels {

static __device__ const uint4 kZeroVector = {};

}  // namespace saker::kernels
