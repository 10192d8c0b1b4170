// The TFLite importer.
#pragma once

#include "graph/graph.hpp"

namespace saker {

// `metadata`, unless it is null, gets the scales and zero points of the inputs and outputs.
Graph importTfLite(std::string_view bytes, std::map<std::string, std::string>* metadata);

}  // namespace saker
