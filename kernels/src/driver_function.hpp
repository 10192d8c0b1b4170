// The driver's calls, for kernels that describe tensors to the copy engine.
#pragma once

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

namespace saker::kernels {

// Null if the driver lacks it. Linking the driver would keep the library from loading without one.
template <class Function>
Function driverFunction(const char* name) {
  void* address = nullptr;
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault);
  return status == cudaSuccess ? reinterpret_cast<Function>(address) : nullptr;
}

}  // namespace saker::kernels
