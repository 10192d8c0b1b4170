// Converts a caller's values to the type that a model takes.
#pragma once

#include "core/host_tensor.hpp"

namespace saker {

// As HostTensor::converted, but fails on the first value that an integer type or Bool cannot hold.
// Floating-point types round.
HostTensor convertedExactly(const HostTensor& values, DType type);

}  // namespace saker
