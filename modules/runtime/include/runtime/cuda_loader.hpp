// Loads the CUDA backend, a shared library of its own, so that CPU users need none of CUDA.
#pragma once

#include "runtime/backend.hpp"

namespace saker {

// Looks for libsaker_cuda.so beside this code, in ../lib from there, then where the system looks.
// Fails with the reason if the library, one it needs, the driver or the device is missing. Callers
// with equal options share a backend while any of them holds it.
std::shared_ptr<Backend> loadCudaBackend(const BackendOptions& options = {});
// Null, with the reason, where the CPU has to stand in. To ask a machine that has GPUs for one that
// it lacks is still an error.
std::shared_ptr<Backend> loadCudaBackendIfAny(const BackendOptions& options, std::string& whyNot);

// At least 1, or it fails as above. It opens no device.
int countCudaDevices();

// Fails in a child of fork if its parent had started CUDA, whose state a child cannot use.
void refuseCudaAfterFork();

}  // namespace saker
