// An epilogue that a kernel cannot fuse.
#pragma once

#include "primitives/staging.hpp"

namespace saker::cpu {

// `inner` computes `result` into the workspace. The epilogue reads that, then the step's inputs
// with the numbers `operands`, and writes the output.
PrimitivePtr withInterpretedEpilogue(PrimitivePtr inner, const Layout& result, ElementLoop epilogue,
                                     std::vector<size_t> operands);

}  // namespace saker::cpu
