// The Darknet importer.
#pragma once

#include "graph/graph.hpp"

namespace saker {

Graph importDarknet(std::string_view config, std::string_view weights);

}  // namespace saker
