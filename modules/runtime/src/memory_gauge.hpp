// Counts the memory of one kind that a model holds.
#pragma once

#include <atomic>

#include "runtime/backend.hpp"

namespace saker {

// Copies share the counts, and blocks may outlive them all.
class MemoryGauge {
 public:
  // The same block, counted until it is freed.
  Memory counted(Memory block, size_t bytes) const {
    counts_->bytes += bytes;
    ++counts_->allocations;
    void* address = block.get();
    return {address, [counts = counts_, block = std::move(block), bytes](void*) mutable {
              block.reset();
              counts->bytes -= bytes;
            }};
  }

  size_t bytes() const { return counts_->bytes; }
  int64_t allocations() const { return counts_->allocations; }

 private:
  struct Counts {
    std::atomic<size_t> bytes = 0;
    std::atomic<int64_t> allocations = 0;
  };
  std::shared_ptr<Counts> counts_ = std::make_shared<Counts>();
};

}  // namespace saker
