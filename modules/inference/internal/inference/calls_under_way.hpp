// Notices a fork in the middle of a call.
#pragma once

#include <atomic>
#include <cstdint>

namespace saker {

// Counts the calls and asynchronous runs that are under way among those who share plans. One that a
// fork cuts off never ends in the child, and may hold their locks.
class CallsUnderWay {
 public:
  // Fails in a child of fork if any was under way at the fork.
  void begin();
  void end() { --state_; }

 private:
  std::atomic<uint64_t> state_ = 0;  // the count in the low half, and its fork depth in the high
};

}  // namespace saker
