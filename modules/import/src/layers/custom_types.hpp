// Finds the user's layer that takes over a layer of a file.
#pragma once

#include "graph/custom_layer.hpp"

namespace saker {

// The registered type for a file's type: that itself, or for an activation cv::dnn's name of it.
// Empty if neither is registered.
std::string customTypeFor(std::string_view fileType);

}  // namespace saker
