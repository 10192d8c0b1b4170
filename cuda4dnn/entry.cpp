// The library's one exported function.
#include "backend.hpp"

extern "C" __attribute__((visibility("default"))) saker::Backend* sakerCreateCudaBackend(
    const saker::BackendOptions& options) {
  return saker::cuda::makeBackend(options).release();
}
