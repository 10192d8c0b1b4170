// The layer types of cv::dnn, for networks that are built by hand. docs/layer-types.md lists them.
#pragma once

#include "graph/custom_layer.hpp"

namespace saker {

bool isBuiltInLayerType(std::string_view type);

// Adds the nodes and the weights of the graph's layer `id`, and gives its outputs. Some types make
// as many as are read.
Values addBuiltInLayer(Graph& graph, LayerId id, const LayerDefinition& definition, Values inputs,
                       size_t outputsRead);

}  // namespace saker
