// Device and pinned memory.
#include "csl/memory.hpp"

#include <algorithm>

#include "csl/check.hpp"
#include "csl/resources.hpp"
#include "environment.hpp"

namespace saker::cuda {
namespace {

void release(int device, cudaError_t (*free)(void*), void* block) noexcept {
  if (processIsExiting()) return;
  try {
    const DeviceGuard guard(device);
    checkStatus(free(block), "freeing memory");
  } catch (const std::exception& error) {
    logDebug(error.what());
  }
}

// Whole units, so that even an empty block has an address of its own.
size_t blockSize(size_t bytes) { return std::max(bytes, kBufferAlignment); }

[[noreturn]] void refuseMemory(size_t bytes, size_t held, const std::string& why) {
  noteMemoryShortage();
  fail("the GPU is out of memory: ", bytes, " bytes are needed beside the ", held,
       " that Saker holds, and ", why);
}

struct CardMemory {
  size_t free = 0;
  size_t total = 0;

  CardMemory() { SAKER_CHECK(cudaMemGetInfo(&free, &total)); }
  std::string describe() const { return text(free, " of the card's ", total, " are free"); }
};

}  // namespace

DeviceAllocator::DeviceAllocator(int device)
    : device_(device),
      limit_(bytesFromEnvironment("SAKER_CUDA_MEMORY_LIMIT_MIB").value_or(SIZE_MAX)) {}

// One atomic step checks and counts, or two threads could both be given the last of the room.
void DeviceAllocator::reserve(size_t bytes) const {
  size_t held = *bytesInUse_;
  do {
    if (bytes > limit_ - held) refuseMemory(bytes, held, text("its limit is ", limit_));
  } while (!bytesInUse_->compare_exchange_weak(held, held + bytes));
}

void* DeviceAllocator::allocateReserved(size_t bytes) const {
  const DeviceGuard guard(device_);
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, blockSize(bytes));
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    refuseMemory(bytes, bytesInUse() - bytes, CardMemory().describe());
  }
  checkStatus(status, "cudaMalloc");
  return block;
}

Memory DeviceAllocator::allocate(size_t bytes) const {
  reserve(bytes);
  void* block = nullptr;
  try {
    block = allocateReserved(bytes);
  } catch (...) {
    *bytesInUse_ -= bytes;
    throw;
  }
  return {block, [device = device_, bytesInUse = bytesInUse_, bytes](void* freed) {
            release(device, cudaFree, freed);
            *bytesInUse -= bytes;
          }};
}

void DeviceAllocator::requireFree(size_t bytes) const {
  const DeviceGuard guard(device_);
  const CardMemory card;
  if (card.free < bytes) refuseMemory(bytes, bytesInUse(), card.describe());
}

Memory DeviceAllocator::allocatePinned(size_t bytes) const {
  const DeviceGuard guard(device_);
  void* block = nullptr;
  SAKER_CHECK(cudaHostAlloc(&block, blockSize(bytes), cudaHostAllocPortable));
  return {block, [device = device_](void* freed) { release(device, cudaFreeHost, freed); }};
}

}  // namespace saker::cuda
