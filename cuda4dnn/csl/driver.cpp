// Looks the driver's calls up through the runtime.
#include "csl/driver.hpp"

#include "core/error.hpp"
#include "csl/check.hpp"

namespace saker::cuda {
namespace {

template <class Function>
bool lookUp(const char* name, unsigned version, Function& function) {
  void* address = nullptr;
  if (cudaGetDriverEntryPointByVersion(name, &address, version, cudaEnableLegacyStream) !=
      cudaSuccess) {
    static_cast<void>(cudaGetLastError());
  }
  function = reinterpret_cast<Function>(address);
  return address != nullptr;
}

Driver lookUpDriver() {
  constexpr unsigned kOldestVersion = 12000;
  constexpr unsigned kNewerVersion = 12050;
  Driver calls;
#define SAKER_NEEDED(name)                           \
  require(lookUp(#name, kOldestVersion, calls.name), \
          "no NVIDIA driver with " #name " is installed");
  SAKER_DRIVER_CALLS(SAKER_NEEDED)
#undef SAKER_NEEDED
#define SAKER_WANTED(name) lookUp(#name, kNewerVersion, calls.name);
  SAKER_NEWER_CALLS(SAKER_WANTED)
#undef SAKER_WANTED
  lookUp("cuStreamGetCaptureInfo", kNewerVersion, calls.getCaptureInfo);
  lookUp("cuStreamUpdateCaptureDependencies", kNewerVersion, calls.updateCaptureDependencies);
  return calls;
}

}  // namespace

const Driver& driver() {
  static const Driver kCalls = lookUpDriver();
  return kCalls;
}

void checkStatus(CUresult status, std::string_view call) {
  if (status == CUDA_SUCCESS) return;
  if (status == CUDA_ERROR_OUT_OF_MEMORY) noteMemoryShortage();
  const char* name = nullptr;
  const bool isKnown = driver().cuGetErrorName(status, &name) == CUDA_SUCCESS;
  failCall(call.substr(call.find("cu")), isKnown ? name : text("error ", static_cast<int>(status)));
}

}  // namespace saker::cuda
