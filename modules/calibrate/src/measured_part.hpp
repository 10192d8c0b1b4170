// The part of a model whose error can be measured.
#pragma once

#include "graph/graph.hpp"

namespace saker::calibration {

// The slightest change can reorder what is picked or sorted by value, as a detector's boxes are. So
// the model ends before that here: its outputs are what the picking and all after it read.
struct MeasuredPart {
  Graph graph;
  std::vector<LayerId> layersBeyond;
};
MeasuredPart measuredPartOf(const Graph& graph);

}  // namespace saker::calibration
