// Finds, during a pass, the earlier node that computes the same as a given one.
#pragma once

#include "rewrite.hpp"

namespace saker {

// Every pass asks about every node, so this holds no keys and no small blocks of memory: in a large
// graph each would be a miss of the cache.
class TwinFinder {
 public:
  TwinFinder(const Graph& graph, const PassState& state, const Compilation& compilation)
      : graph_(graph), state_(state), compilation_(compilation) {}

  // Null if no kept node is a twin. This one must then be kept, at `place`.
  const Node* findOrNote(const Node& node, size_t place);

 private:
  static constexpr int kNone = -1;
  static constexpr int kSeveral = -2;

  struct Slot {
    uint32_t hash = 0;
    int node = kNone;  // index into the kept ones
  };

  ValueId newestComputedInput(const Node& node) const;
  std::string keyOf(const Node& node) const;
  const Node* findOrInsert(const Node& node, int index);
  void grow();

  const Graph& graph_;
  const PassState& state_;
  const Compilation& compilation_;
  // By value: the one node whose newest computed input it is. That node needs no slot yet.
  std::vector<int> loneReaders_;
  std::vector<Slot> slots_;  // probed in turn; a power of two, at most half of them filled
  size_t filled_ = 0;
};

}  // namespace saker
