// Checks the CPU backend's promise to run a step whatever its operands' layouts.
#pragma once

#include "graph/op.hpp"

namespace saker::test {

// Like cpu::evaluate, but through a primitive whose operands have their axes in a seeded order,
// with gaps and reversed strides. Fails if it writes into a gap.
void evaluateInOddLayouts(const Op& op, std::span<const HostTensor> inputs,
                          std::span<const HostTensor> outputs);

}  // namespace saker::test
