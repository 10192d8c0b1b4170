// The CPU backend.
#pragma once

#include "runtime/backend.hpp"

namespace saker::cpu {

// The plain reference of every op but If, Loop and Transfer: dense tensors of logical types in and
// out. The outputs are allocated; inputs that are left out are undefined tensors.
void evaluate(const Op& op, std::span<const HostTensor> inputs,
              std::span<const HostTensor> outputs);

const Target& target();

// Runs any step, whatever target it was laid out for: where no fast primitive takes the operands,
// they are made dense for the reference. So it can stand in for a GPU in tests. Without
// `winograd`, every convolution is a plain sum of products.
std::shared_ptr<Backend> createBackend(bool winograd = true);

}  // namespace saker::cpu
