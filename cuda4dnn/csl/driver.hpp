// The few calls of the driver's that the runtime has no form of. They are looked up when first
// needed, as the backend must load where there is no libcuda.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string_view>

namespace saker::cuda {

#define SAKER_DRIVER_CALLS(X)       \
  X(cuCtxGetCurrent)                \
  X(cuCtxSetCurrent)                \
  X(cuDevicePrimaryCtxRetain)       \
  X(cuEventQuery)                   \
  X(cuGraphExecKernelNodeSetParams) \
  X(cuGraphKernelNodeGetParams)     \
  X(cuGraphKernelNodeSetParams)     \
  X(cuGetErrorName)                 \
  X(cuStreamIsCapturing)            \
  X(cuStreamQuery)

// Null before driver 555.
#define SAKER_NEWER_CALLS(X)   \
  X(cuDeviceGetDevResource)    \
  X(cuDevResourceGenerateDesc) \
  X(cuFuncGetParamInfo)        \
  X(cuFuncGetName)             \
  X(cuCtxFromGreenCtx)         \
  X(cuGreenCtxCreate)          \
  X(cuGreenCtxDestroy)         \
  X(cuGreenCtxStreamCreate)

struct Driver {
#define SAKER_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  SAKER_DRIVER_CALLS(SAKER_MEMBER)
  SAKER_NEWER_CALLS(SAKER_MEMBER)
#undef SAKER_MEMBER
  // Likewise null. Their arguments differ between toolkits, so these name a version.
  PFN_cuStreamGetCaptureInfo_v12030 getCaptureInfo = nullptr;
  PFN_cuStreamUpdateCaptureDependencies_v12030 updateCaptureDependencies = nullptr;
};

const Driver& driver();

void checkStatus(CUresult status, std::string_view call);

}  // namespace saker::cuda
