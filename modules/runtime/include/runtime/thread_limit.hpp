// What the CPU's backend tells beside Backend, for the runtime's own threads.
#pragma once

namespace saker {

class ThreadLimit {
 public:
  virtual ~ThreadLimit() = default;
  // How many the program and its host allow now.
  virtual int allowedThreads() const = 0;
};

}  // namespace saker
