// Tells a child of fork from the process that it was copied from.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

namespace saker {

// One more in a child than in its parent, from the first call on. Unlike getpid it is no system
// call.
inline uint32_t forkDepth() {
  static std::atomic<uint32_t> depth = 0;
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth;
}

}  // namespace saker
