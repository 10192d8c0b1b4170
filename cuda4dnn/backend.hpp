// The runtime's Backend on one CUDA device.
#pragma once

#include "runtime/backend.hpp"

namespace saker::cuda {

// Fails with the reason if there is no driver, no such device or too old a one.
std::unique_ptr<Backend> makeBackend(const BackendOptions& options);

}  // namespace saker::cuda
