// Device and pinned memory. Any thread may free it, whatever its current device.
#pragma once

#include <atomic>

#include "runtime/backend.hpp"

namespace saker::cuda {

class DeviceAllocator {
 public:
  explicit DeviceAllocator(int device);

  Memory allocate(size_t bytes) const;
  Memory allocatePinned(size_t bytes) const;
  size_t bytesInUse() const { return *bytesInUse_; }
  // Fails as an allocation would if the card has less free. The limit does not count here.
  void requireFree(size_t bytes) const;

 private:
  void reserve(size_t bytes) const;
  void* allocateReserved(size_t bytes) const;

  int device_;
  size_t limit_;
  // Shared with each block, which may outlive the allocator.
  std::shared_ptr<std::atomic<size_t>> bytesInUse_ = std::make_shared<std::atomic<size_t>>(0);
};

}  // namespace saker::cuda
