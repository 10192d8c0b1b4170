// Turns a graph for one image into one for any number.
#pragma once

#include "graph/graph.hpp"

namespace saker::tasks {

// `sized` is `graph` as sizedGraph gives it for one image. Its first `imageInputs` inputs have a
// part for each image, and the others are for all. In the result the first axis of those inputs and
// of the outputs has the images one after another, and no image affects another.
// Fails, naming the layer, where it does not know how to keep them apart.
Graph forAnyBatch(const Graph& graph, const Graph& sized, size_t imageInputs);

}  // namespace saker::tasks
