// Elementwise work and copies, as kernels compiled at run time. Both take any strides and types.
#pragma once

#include "graph/ops/elementwise.hpp"
#include "jit/loop.hpp"
#include "primitive.hpp"

namespace saker::cuda {

// The inputs are the program's and broadcast to the output, which may lie just where one of them
// does.
Kernel elementwiseKernel(Context& context, const ScalarProgram& program,
                         const std::vector<Placement>& inputs, const Placement& output);

// Copies input i to output i, converting as castValue does. Pairs that are alike share a launch.
Kernel copyKernel(Context& context, const std::vector<Placement>& inputs,
                  const std::vector<Placement>& outputs);

}  // namespace saker::cuda
