// The library's one exported function.
#include "runtime/backend.hpp"

extern "C" __attribute__((visibility("default"))) saker::Backend* sakerCreateCudaBackend(
    const saker::BackendOptions& /*options*/) {
  saker::fail("this build has no CUDA backend");
}
