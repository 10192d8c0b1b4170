// Takes an imported graph as far as it goes.
#pragma once

#include "graph/graph.hpp"

namespace saker::fuzz {

// `choice` picks the precision, the fusion and which of the plans runs.
void planAndRun(Graph graph, size_t choice);

}  // namespace saker::fuzz
