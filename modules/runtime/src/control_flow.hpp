// If and Loop, which run executables of their own.
#pragma once

#include "frame.hpp"

namespace saker {

// Runs all steps of a branch's or a body's frame.
using Execute = void (*)(Frame& nested);

// Both assign the step's outputs.
void runIf(Frame& frame, size_t index, Execute execute);
void runLoop(Frame& frame, size_t index, Execute execute);

}  // namespace saker
