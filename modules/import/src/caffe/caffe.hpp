// The Caffe importer.
#pragma once

#include "graph/graph.hpp"

namespace saker {

Graph importCaffe(std::string_view prototxt, std::string_view weights);

}  // namespace saker
