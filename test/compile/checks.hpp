// Compares compiled graphs with the plain reference, run node by node on the graph as written.
#pragma once

#include <gmock/gmock.h>

#include "support/sketch.hpp"

namespace saker::test {

using Labels = std::vector<std::string>;

// Runs "simplify" and then this pass alone, checks that the values stay, and gives the nodes left:
// an op's name, or an elementwise node's functions; an epilogue follows after a colon.
Labels nodesAfterPass(std::string_view pass, const Sketch& sketch);

// Checks the values in one configuration, to `slack` times its tolerance.
Plan checkedPlan(const Sketch& sketch, const Configuration& configuration, double slack = 1);
// The same in every configuration that can run here. Gives the FP16 plan for CUDA.
Plan checkedPlan(const Sketch& sketch);

}  // namespace saker::test
