// Times the steps of a program.
#pragma once

#include "runtime/session.hpp"
#include "workplace.hpp"

namespace saker {

// Runs the program several times, into outputs of its own on `where`.
std::vector<StepTime> profileProgram(const Program& program, Workplace& workplace,
                                     std::span<const Array> inputs, Device where);

}  // namespace saker
