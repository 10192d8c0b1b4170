// The handles of cuDNN and cuBLASLt on one device, made when they are first needed.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

struct cudnnContext;
struct cublasLtContext;

namespace saker::cuda {

// A handle for one thread at a time. It goes back to its pool, which must outlive it.
using CudnnLease = std::unique_ptr<cudnnContext, std::function<void(cudnnContext*)>>;

// The device must be current.
class LibraryHandles {
 public:
  LibraryHandles() = default;
  ~LibraryHandles();
  LibraryHandles(const LibraryHandles&) = delete;
  LibraryHandles& operator=(const LibraryHandles&) = delete;

  CudnnLease leaseCudnn(cudaStream_t stream);
  // Threads share it.
  cublasLtContext* cublasLt();

 private:
  cudnnContext* takeIdleCudnn();

  std::mutex mutex_;
  std::vector<cudnnContext*> idleCudnn_;
  cublasLtContext* cublasLt_ = nullptr;
};

// For the keys of what is cached on disk.
std::string libraryVersions();

}  // namespace saker::cuda
