// Takes an imported graph as far as it goes.
#pragma once

#include "compile/options.hpp"
#include "graph/graph.hpp"

namespace saker::fuzz {

// `choice` picks the precision, the fusion and which of the plans runs. With scales, the plan for
// CUDA is one in INT8.
void planAndRun(Graph graph, size_t choice, std::shared_ptr<const Int8Scheme> scales = nullptr);

}  // namespace saker::fuzz
