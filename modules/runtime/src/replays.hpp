// Chooses the captured graphs for one context's runs.
//
// A graph holds addresses. Where the caller's tensors stay the same, one graph has all the steps.
// Where they change from call to call, the steps that touch them are launched one by one around
// graphs of the others, which costs a few microseconds where capturing again costs hundreds.
#pragma once

#include <unordered_map>

#include "executor.hpp"

namespace saker {

class Replays {
 public:
  // `onNewAddresses` is called first for any that the executable did not have in its last run.
  Replay choose(const std::shared_ptr<const Executable>& executable, const Addresses& addresses,
                const std::function<void()>& onNewAddresses);
  void clear() { histories_.clear(); }

 private:
  struct History {
    std::weak_ptr<const Executable> executable;  // an evicted one must go
    Addresses last;
    int repeats = 0;  // of those
    int repeatsToCapture = 1;
    std::shared_ptr<CapturedGraphs> inner;
    std::shared_ptr<CapturedGraphs> whole;
    Addresses ofWhole;
  };

  std::unordered_map<const Executable*, History> histories_;
};

}  // namespace saker
