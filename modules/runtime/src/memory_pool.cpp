// Free lists by size.
#include "memory_pool.hpp"

#include <bit>
#include <map>
#include <mutex>

namespace saker {

struct MemoryPool::Shelves {
  void put(Memory block, size_t capacity) {
    const std::lock_guard lock(mutex);
    if (waitsForDevice) {
      waiting.emplace_back(capacity, std::move(block));
    } else {
      free[capacity].push_back(std::move(block));
    }
  }

  Memory pop(size_t capacity) {
    const std::lock_guard lock(mutex);
    if (free[capacity].empty()) return nullptr;
    Memory block = std::move(free[capacity].back());
    free[capacity].pop_back();
    return block;
  }

  bool waitsForDevice = false;
  std::mutex mutex;
  std::map<size_t, std::vector<Memory>> free;
  std::vector<std::pair<size_t, Memory>> waiting;
};

MemoryPool::MemoryPool(std::function<Memory(size_t)> allocate, bool waitsForDevice)
    : allocate_(std::move(allocate)), shelves_(std::make_shared<Shelves>()) {
  shelves_->waitsForDevice = waitsForDevice;
}

size_t MemoryPool::capacityFor(size_t bytes) {
  return std::bit_ceil(std::max(bytes, kBufferAlignment));
}

Memory MemoryPool::take(size_t bytes) { return takeExactly(capacityFor(bytes)); }

Memory MemoryPool::takeSnugly(size_t bytes) {
  size_t& snug = snugSizes_.at(std::countr_zero(capacityFor(bytes)));
  if (snug == 0) snug = std::max(bytes, kBufferAlignment);
  return takeExactly(bytes <= snug ? snug : capacityFor(bytes));
}

Memory MemoryPool::takeExactly(size_t capacity) {
  Memory block = shelves_->pop(capacity);
  if (!block) block = allocate_(capacity);
  void* address = block.get();
  return {address, [home = std::weak_ptr(shelves_), block = std::move(block),
                    capacity](void* /*address*/) mutable {
            if (const auto shelves = home.lock()) shelves->put(std::move(block), capacity);
          }};
}

void MemoryPool::recycle() {
  const std::lock_guard lock(shelves_->mutex);
  for (auto& [capacity, block] : shelves_->waiting) {
    shelves_->free[capacity].push_back(std::move(block));
  }
  shelves_->waiting.clear();
}

}  // namespace saker
