// Keeps one context's captured graphs, and points them at the tensors of each call.
#pragma once

#include <unordered_map>

#include "executor.hpp"

namespace saker {

class Replays {
 public:
  explicit Replays(DeviceResources& resources) : resources_(resources) {}

  // The graphs for a run, or null to launch its steps one by one. `onNewAddresses` is called first
  // for any that the executable did not have in its last run.
  CapturedGraphs* choose(const std::shared_ptr<const Executable>& executable,
                         const Addresses& addresses, const std::function<void()>& onNewAddresses);
  void clear() { histories_.clear(); }

 private:
  struct History {
    std::weak_ptr<const Executable> executable;  // an evicted one must go
    Addresses last;
    std::shared_ptr<CapturedGraphs> graphs;
    Addresses captured;
    std::optional<bool> canMove;  // unknown until other addresses come
    // Of `last`, for graphs that cannot move.
    int repeats = 0;
    int repeatsToCapture = 1;
  };

  bool findPorts(const Executable& executable, const History& history);
  void move(History& history);

  DeviceResources& resources_;
  std::unordered_map<const Executable*, History> histories_;
  std::vector<int64_t> shifts_;
};

}  // namespace saker
