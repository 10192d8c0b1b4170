// The values of a section's `activation`.
#pragma once

#include "darknet/network.hpp"

namespace saker::darknet {

// Built in, or registered as a custom layer.
bool isActivation(std::string_view name);
void addActivation(Network& net, const std::string& name);

}  // namespace saker::darknet
