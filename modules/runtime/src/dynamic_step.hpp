// Steps whose sizes depend on data.
#pragma once

#include "frame.hpp"

namespace saker {

// Works out the step's shapes, lays out and allocates its results, and runs it.
void runDynamicStep(Frame& frame, size_t index);

}  // namespace saker
