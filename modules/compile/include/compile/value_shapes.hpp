// The shape of each value of a graph as it is written, for given inputs.
#pragma once

#include "compile/constant_folder.hpp"
#include "graph/graph.hpp"

namespace saker {

// By ValueId. An absent input keeps its unknown sizes, and sizes that depend on data stay unknown.
// Errors name the layer.
std::deque<TensorInfo> inferValues(const Graph& graph, std::span<const std::optional<Shape>> inputs,
                                   ConstantFolder& folder);

}  // namespace saker
