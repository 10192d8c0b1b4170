// Steps whose sizes depend on data.
#pragma once

#include "frame.hpp"

namespace saker {

// Works out the step's shapes, lays out and allocates its results, and runs it.
void runDynamicStep(Frame& frame, size_t index);

// Both assign the step's outputs.
void runIf(Frame& frame, size_t index);
void runLoop(Frame& frame, size_t index);

}  // namespace saker
