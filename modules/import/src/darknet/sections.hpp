// Darknet's sections in terms of ops.
#pragma once

#include "darknet/network.hpp"

namespace saker::darknet {

struct SectionKind {
  std::string_view type;
  // All but a route find the result of the section before them in `net.now`.
  void (*add)(Network& net, const Settings& settings);
  std::string_view defaultActivation = "linear";
  void (*addAfterActivation)(Network& net, const Settings& settings) = nullptr;
};

std::span<const SectionKind> featureSections();
std::span<const SectionKind> headSections();

}  // namespace saker::darknet
