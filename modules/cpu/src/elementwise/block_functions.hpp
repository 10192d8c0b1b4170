// The scalar functions, each as a loop over a block of elements.
#pragma once

#include "graph/ops/elementwise.hpp"

namespace saker::cpu {

// The result may be one of the operands, but may not overlap one otherwise.
using BlockFunction = void (*)(const Instruction& instruction, const void* const* operands,
                               void* result, int64_t count);

// For Where and the rows of the function table. `type` is that of the last operand. Fails if the
// function does not take it.
BlockFunction blockFunction(Function function, DType type);

// As castValue does. The two may not overlap.
void convertBlock(const void* source, DType from, void* destination, DType to, int64_t count);

}  // namespace saker::cpu
