// Launching kernels so that each can start while the one before it drains.
#pragma once

#include <cuda_runtime.h>

#include <utility>

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// Lets the next kernel in the stream start. It will still wait for this one's results.
__device__ __forceinline__ void releaseNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Every thread calls this before it touches global memory other than weights, and before it
// returns: only then have all earlier kernels finished.
__device__ __forceinline__ void waitForEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The first statement of a kernel that has nothing to do before it waits.
__device__ __forceinline__ void beginKernel() {
  releaseNextKernel();
  waitForEarlierKernels();
}

struct LaunchShape {
  dim3 grid;
  dim3 block;
  size_t sharedBytes = 0;
  dim3 cluster = {1, 1, 1};  // sm_90 and later
};

template <class... Parameters, class... Arguments>
[[nodiscard]] cudaError_t launch(const Gpu& gpu, cudaStream_t stream, const LaunchShape& shape,
                                 void (*kernel)(Parameters...), Arguments&&... arguments) {
  constexpr size_t kDefaultSharedLimit = 48 << 10;
  cudaFuncAttributes facts{};
  cudaError_t status = cudaFuncGetAttributes(&facts, kernel);
  // The most there is, so that launches of other sizes on other threads are not cut short.
  const int most = gpu.sharedBytesPerBlock - static_cast<int>(facts.sharedSizeBytes);
  if (status == cudaSuccess && shape.sharedBytes > kDefaultSharedLimit / 2 &&
      facts.maxDynamicSharedSizeBytes < most) {
    status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
  }
  if (status != cudaSuccess) return status;
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{shape.grid, shape.block, shape.sharedBytes, stream, attributes, 0};
  if (mayStartEarly(gpu, facts)) {
    attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster.x * shape.cluster.y * shape.cluster.z > 1) {
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {shape.cluster.x, shape.cluster.y,
                                                    shape.cluster.z};
  }
  return cudaLaunchKernelEx(&config, kernel, std::forward<Arguments>(arguments)...);
}

}  // namespace saker::kernels
