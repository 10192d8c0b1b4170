// Owners of the runtime's handles, and guards of the calling thread's CUDA state.
#include "csl/resources.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "core/error.hpp"
#include "csl/check.hpp"
#include "csl/driver.hpp"

namespace saker::cuda {
namespace {

std::atomic<bool> exiting = false;

struct DeviceContexts {
  std::atomic<CUcontext> primary = nullptr;
  CUgreenCtx green = nullptr;  // graphs that were captured in it refer to it
};

DeviceContexts& contextsOf(int device) {
  static std::array<DeviceContexts, 128> contexts;
  require(device >= 0 && device < std::ssize(contexts), "there is no CUDA device ", device);
  return contexts[device];
}

// It has all of the multiprocessors, and shares its memory and code with the primary context.
CUgreenCtx makeGreenContext(int device) {
  const Driver& calls = driver();
  CUdevResource multiprocessors{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  const bool isMade =
      calls.cuGreenCtxStreamCreate != nullptr &&
      calls.cuDeviceGetDevResource(device, &multiprocessors, CU_DEV_RESOURCE_TYPE_SM) ==
          CUDA_SUCCESS &&
      calls.cuDevResourceGenerateDesc(&description, &multiprocessors, 1) == CUDA_SUCCESS &&
      calls.cuGreenCtxCreate(&green, description, device, CU_GREEN_CTX_DEFAULT_STREAM) ==
          CUDA_SUCCESS;
  return isMade ? green : nullptr;
}

}  // namespace

void watchForProcessExit() {
  require(std::atexit([] { exiting = true; }) == 0, "no room for an exit handler");
}

bool processIsExiting() { return exiting; }

OwnedStream makeStream() {
  cudaStream_t stream = nullptr;
  SAKER_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return OwnedStream(stream);
}

OwnedEvent makeEvent(unsigned flags) {
  cudaEvent_t event = nullptr;
  SAKER_CHECK(cudaEventCreateWithFlags(&event, flags));
  return OwnedEvent(event);
}

OwnedStream makeCaptureStream(int device) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  CUgreenCtx& green = contextsOf(device).green;
  if (green == nullptr) green = makeGreenContext(device);
  CUstream stream = nullptr;
  if (green == nullptr ||
      driver().cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0) != CUDA_SUCCESS) {
    green = nullptr;  // as after a reset
    return nullptr;
  }
  return OwnedStream(stream);
}

void openDevice(int device) {
  CUcontext primary = nullptr;
  SAKER_CHECK(driver().cuDevicePrimaryCtxRetain(&primary, device));
  contextsOf(device).primary = primary;
}

DeviceGuard::DeviceGuard(int device) {
  if (contextsOf(device).primary == nullptr) openDevice(device);
  own_ = contextsOf(device).primary;
  SAKER_CHECK(driver().cuCtxGetCurrent(&previous_));
  if (previous_ != own_) SAKER_CHECK(driver().cuCtxSetCurrent(own_));
  // This and the calls that undo it fail only without a working driver.
  static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_));
}

DeviceGuard::~DeviceGuard() {
  static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_));
  if (previous_ != own_) static_cast<void>(driver().cuCtxSetCurrent(previous_));
}

void ReleaseGuard::begin(int device) noexcept {
  try {
    if (!processIsExiting()) guard_.emplace(device);
  } catch (const std::exception& error) {
    logDebug(error.what());
  }
}

}  // namespace saker::cuda
