// Works out which of a TensorFlow graph's nodes inference needs, and in what order.
#pragma once

#include "tensorflow/graph_def.hpp"

namespace saker::tensorflow {

// The text graph's nodes, and those of the frozen graph's constants that they name.
NodeDefs withConstantsFrom(NodeDefs textGraph, NodeDefs frozenGraph);

struct Schedule {
  NodeDefs nodes;                    // each after those it reads
  std::vector<std::string> outputs;  // the nodes that nothing reads
};

// Leaves out assertions, dropout and training branches, and turns the three nodes of a dilated
// convolution into padding and one convolution. Fails with all the unsupported ops that remain.
Schedule schedule(NodeDefs nodes);

}  // namespace saker::tensorflow
