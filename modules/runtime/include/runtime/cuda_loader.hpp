// Loads the CUDA backend, a shared library of its own, so that CPU users need none of CUDA.
#pragma once

#include "runtime/backend.hpp"

namespace saker {

// Looks for libsaker_cuda.so beside this code, in ../lib from there, then where the system looks.
// Fails with the reason if the library, one it needs, the driver or the device is missing. Callers
// with equal options share a backend while any of them holds it.
std::shared_ptr<Backend> loadCudaBackend(const BackendOptions& options = {});

// Fails in a child of fork if its parent had started CUDA, whose state a child cannot use.
void refuseCudaAfterFork();

}  // namespace saker
