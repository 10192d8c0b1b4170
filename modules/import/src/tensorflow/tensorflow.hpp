// The TensorFlow importer.
#pragma once

#include "graph/graph.hpp"

namespace saker {

// Either may be empty. A text graph gives the structure, and the frozen one the constants it lacks.
Graph importTensorFlow(std::string_view frozenGraph, std::string_view textGraph);

// These fail with how to convert such a model.
[[noreturn]] void refuseSavedModel();
[[noreturn]] void refuseKerasModel();

}  // namespace saker
