// Host memory for an input that the caller's values are copied into.
#pragma once

#include <atomic>
#include <functional>

#include "runtime/backend.hpp"

namespace saker {

// A frame stays where it is while an asynchronous forward reads it, and the next goes elsewhere.
class StagedInput {
 public:
  // A block of at least `bytes` that nobody reads: the last one if possible, else a new one from
  // `allocate` with at least `bytesToReserve`.
  const Memory& take(size_t bytes, size_t bytesToReserve,
                     const std::function<Memory(size_t)>& allocate);
  // Whether the memory is the block that was taken last.
  bool holds(const Memory& memory) const { return current_ && current_->memory == memory; }
  // That block is not taken again until the result is let go, on any thread.
  std::shared_ptr<void> lend() const;

 private:
  struct Block {
    Memory memory;
    size_t bytes = 0;
    std::atomic<int> readers = 0;
  };

  std::vector<std::shared_ptr<Block>> blocks_;
  std::shared_ptr<Block> current_;
};

}  // namespace saker
