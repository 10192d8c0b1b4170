// Memory for tensors whose sizes are known only during a run.
#pragma once

#include <array>

#include "runtime/backend.hpp"

namespace saker {

// Blocks come in powers of two and return here when their last holder, on any thread, lets go.
class MemoryPool {
 public:
  // With `waitsForDevice`, a returned block is not handed out again before recycle(), as the device
  // may still be reading it.
  MemoryPool(std::function<Memory(size_t)> allocate, bool waitsForDevice);

  static size_t capacityFor(size_t bytes);
  Memory take(size_t bytes);
  // Most plans ask for the same sizes again and again. So the first one under each power of two is
  // not rounded up.
  Memory takeSnugly(size_t bytes);
  void recycle();

 private:
  struct Shelves;
  Memory takeExactly(size_t capacity);

  std::array<size_t, 64> snugSizes_{};
  std::function<Memory(size_t)> allocate_;
  std::shared_ptr<Shelves> shelves_;
};

}  // namespace saker
