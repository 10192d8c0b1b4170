// Changes to an imported graph that keep its names and layers whole.
#pragma once

#include "graph/graph.hpp"

namespace saker {

// `wanted`, or that with a suffix if a tensor has the name.
std::string unusedTensorName(const Graph& graph, std::string wanted);
// Leaves the names of the graph's inputs and outputs alone.
void renameTensor(Graph& graph, const std::string& from, const std::string& to);
// The key in Graph::tensors, which is the input's name unless a layer has taken that.
std::string tensorOfInput(const Graph& graph, size_t input);
// The first inputs get these names.
void renameInputs(Graph& graph, std::span<const std::string> names);

// Takes the type and the shape of the old weights. Other layers that read those keep them. Weights
// that the file lacked were an input, which goes.
void replaceWeights(Graph& graph, LayerId layer, size_t index, const HostTensor& weights);

}  // namespace saker
