// Free lists by size.
#include "memory_pool.hpp"

#include <array>
#include <bit>
#include <mutex>

namespace saker {

struct MemoryPool::Shelves {
  void put(Memory block, int sizeClass) {
    const std::lock_guard lock(mutex);
    if (waitsForDevice) {
      waiting.emplace_back(sizeClass, std::move(block));
    } else {
      free[sizeClass].push_back(std::move(block));
    }
  }

  Memory pop(int sizeClass) {
    const std::lock_guard lock(mutex);
    if (free[sizeClass].empty()) return nullptr;
    Memory block = std::move(free[sizeClass].back());
    free[sizeClass].pop_back();
    return block;
  }

  bool waitsForDevice = false;
  std::mutex mutex;
  std::array<std::vector<Memory>, 64> free;
  std::vector<std::pair<int, Memory>> waiting;
};

MemoryPool::MemoryPool(std::function<Memory(size_t)> allocate, bool waitsForDevice)
    : allocate_(std::move(allocate)), shelves_(std::make_shared<Shelves>()) {
  shelves_->waitsForDevice = waitsForDevice;
}

size_t MemoryPool::capacityFor(size_t bytes) {
  return std::bit_ceil(std::max(bytes, kBufferAlignment));
}

Memory MemoryPool::take(size_t bytes) {
  const int sizeClass = std::countr_zero(capacityFor(bytes));
  Memory block = shelves_->pop(sizeClass);
  if (!block) block = allocate_(capacityFor(bytes));
  void* address = block.get();
  return {address, [home = std::weak_ptr(shelves_), block = std::move(block),
                    sizeClass](void* /*address*/) mutable {
            if (const auto shelves = home.lock()) shelves->put(std::move(block), sizeClass);
          }};
}

void MemoryPool::recycle() {
  const std::lock_guard lock(shelves_->mutex);
  for (auto& [sizeClass, block] : shelves_->waiting) {
    shelves_->free[sizeClass].push_back(std::move(block));
  }
  shelves_->waiting.clear();
}

}  // namespace saker
