// Device and pinned memory.
#include "csl/memory.hpp"

#include <algorithm>

#include "csl/check.hpp"
#include "csl/resources.hpp"

namespace saker::cuda {
namespace {

void release(int device, cudaError_t (*free)(void*), void* block) noexcept {
  if (processIsExiting()) return;
  try {
    const DeviceGuard guard(device);
    const OutsideCapture outside;
    checkStatus(free(block), "freeing memory");
  } catch (const std::exception& error) {
    logDebug(error.what());
  }
}

// Whole units, so that even an empty block has an address of its own.
size_t blockSize(size_t bytes) { return std::max(bytes, kBufferAlignment); }

}  // namespace

Memory DeviceAllocator::allocate(size_t bytes) const {
  const DeviceGuard guard(device_);
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, blockSize(bytes));
  if (status != cudaSuccess) checkStatus(status, text("allocating ", bytes, " bytes on the GPU"));
  *bytesInUse_ += bytes;
  return {block, [device = device_, bytesInUse = bytesInUse_, bytes](void* freed) {
            release(device, cudaFree, freed);
            *bytesInUse -= bytes;
          }};
}

Memory DeviceAllocator::allocatePinned(size_t bytes) const {
  const DeviceGuard guard(device_);
  void* block = nullptr;
  SAKER_CHECK(cudaHostAlloc(&block, blockSize(bytes), cudaHostAllocPortable));
  return {block, [device = device_](void* freed) { release(device, cudaFreeHost, freed); }};
}

}  // namespace saker::cuda
