// What the library exports.
#include "backend.hpp"
#include "context.hpp"

extern "C" __attribute__((visibility("default"))) const char* sakerCudaBackendVersion() {
  return SAKER_VERSION;
}

extern "C" __attribute__((visibility("default"))) int sakerCountCudaDevices() {
  return saker::cuda::countDevices();
}

extern "C" __attribute__((visibility("default"))) saker::Backend* sakerCreateCudaBackend(
    const saker::BackendOptions& options) {
  saker::forwardLogTo(options.log);
  return saker::cuda::makeBackend(options).release();
}
