// The handles of cuDNN and cuBLASLt on one device.
#include "libraries/handles.hpp"

#include <cudnn_graph.h>

#include "core/error.hpp"
#include "csl/resources.hpp"
#include "libraries/cublaslt_check.hpp"

namespace saker::cuda {

static void checkStatus(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) noteMemoryShortage();
  if (status != CUDNN_STATUS_SUCCESS) failCall(call, cudnnGetErrorString(status));
}

LibraryHandles::~LibraryHandles() {
  for (cudnnContext* handle : idleCudnn_) Releaser<cudnnDestroy>()(handle);
  if (cublasLt_ != nullptr) Releaser<cublasLtDestroy>()(cublasLt_);
}

cudnnContext* LibraryHandles::takeIdleCudnn() {
  const std::lock_guard lock(mutex_);
  if (idleCudnn_.empty()) return nullptr;
  cudnnContext* handle = idleCudnn_.back();
  idleCudnn_.pop_back();
  return handle;
}

CudnnLease LibraryHandles::leaseCudnn(cudaStream_t stream) {
  cudnnContext* handle = takeIdleCudnn();
  if (handle == nullptr) SAKER_CHECK(cudnnCreate(&handle));
  CudnnLease lease(handle, [this](cudnnContext* returned) {
    const std::lock_guard lock(mutex_);
    idleCudnn_.push_back(returned);
  });
  static std::once_flag loaded;
  std::call_once(loaded, watchForProcessExit);
  SAKER_CHECK(cudnnSetStream(handle, stream));
  return lease;
}

cublasLtContext* LibraryHandles::cublasLt() {
  const std::lock_guard lock(mutex_);
  if (cublasLt_ == nullptr) {
    SAKER_CHECK(cublasLtCreate(&cublasLt_));
    static std::once_flag loaded;
    std::call_once(loaded, watchForProcessExit);
  }
  return cublasLt_;
}

std::string libraryVersions() {
  int runtime = 0;
  int driver = 0;
  SAKER_CHECK(cudaRuntimeGetVersion(&runtime));
  SAKER_CHECK(cudaDriverGetVersion(&driver));
  return text("CUDA ", runtime, ", driver ", driver, ", cuDNN ", cudnnGetVersion(), ", cuBLASLt ",
              cublasLtGetVersion());
}

}  // namespace saker::cuda
