// What steps are called in plans and profiles.
#pragma once

#include "graph/op.hpp"

namespace saker {

std::string labelOf(const Op& op);
// By what the copy changes: "Expand", "Transpose", "Slice", "Cast" or "Copy".
std::string labelOfCopy(const Layout& from, const Layout& to);

}  // namespace saker
