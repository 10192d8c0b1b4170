// The CUDA source of a kernel that runs a scalar program over loops of one form.
#pragma once

#include "graph/ops/elementwise.hpp"
#include "jit/loop.hpp"

namespace saker::cuda {

// What every such kernel starts with. It includes no header, so compiling is quick.
std::string_view loopPrelude();
// The rest, for up to `capacity` loops. The program's input i is the form's operand i + 1.
std::string loopSource(const ScalarProgram& program, const LoopForm& form, size_t capacity);

}  // namespace saker::cuda
