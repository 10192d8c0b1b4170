// Draws a plan.
#pragma once

#include "compile/plan.hpp"

namespace saker {

// A box for each step, with the layers fused into it, coloured by where it runs.
std::string toGraphviz(const Plan& plan, const Graph& graph);

}  // namespace saker
