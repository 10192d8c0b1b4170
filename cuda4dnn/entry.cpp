// What the library exports.
#include "backend.hpp"

extern "C" __attribute__((visibility("default"))) const char* sakerCudaBackendVersion() {
  return SAKER_VERSION;
}

extern "C" __attribute__((visibility("default"))) saker::Backend* sakerCreateCudaBackend(
    const saker::BackendOptions& options) {
  return saker::cuda::makeBackend(options).release();
}
