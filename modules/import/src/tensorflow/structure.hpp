// Works out which of a TensorFlow graph's nodes inference needs, and in what order.
#pragma once

#include <map>

#include "tensorflow/graph_def.hpp"

namespace saker::tensorflow {

// Who writes and who reads each name. The nodes must outlive it and not move.
class Wiring {
 public:
  // Fails where an input names no node.
  explicit Wiring(NodeDefs& nodes);

  NodeDef& writer(const Source& source) const { return *byName_.at(source.node); }
  const std::vector<NodeDef*>& readers(const NodeDef& node) const { return readers_.at(&node); }
  // Follows Identity nodes back to the node that computes the value.
  const NodeDef& origin(const Source& source) const;

 private:
  std::map<std::string, NodeDef*> byName_;
  std::map<const NodeDef*, std::vector<NodeDef*>> readers_;
};

// The text graph's nodes, and those of the frozen graph's constants that they name.
NodeDefs withConstantsFrom(NodeDefs textGraph, NodeDefs frozenGraph);

struct Schedule {
  NodeDefs nodes;                    // each after those it reads
  std::vector<std::string> outputs;  // the nodes that nothing reads
};

// Leaves out assertions and training branches, and turns the three nodes of a dilated convolution
// into padding and one convolution. Fails with all the unsupported ops that remain.
Schedule schedule(NodeDefs nodes);

}  // namespace saker::tensorflow
