// Owners of the runtime's handles, and guards of the calling thread's CUDA state.
#include "csl/resources.hpp"

#include <array>
#include <atomic>
#include <cstdlib>

#include "core/error.hpp"
#include "csl/check.hpp"
#include "csl/driver.hpp"

namespace saker::cuda {
namespace {

std::atomic<bool> exiting = false;

std::atomic<CUcontext>& primarySlotOf(int device) {
  static std::array<std::atomic<CUcontext>, 128> contexts;
  require(device >= 0 && device < std::ssize(contexts), "there is no CUDA device ", device);
  return contexts[device];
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

void openDevice(int device) {
  CUcontext primary = nullptr;
  SAKER_CHECK(driver().cuDevicePrimaryCtxRetain(&primary, device));
  primarySlotOf(device) = primary;
}

CUctx_st* primaryContextOf(int device) {
  if (primarySlotOf(device) == nullptr) openDevice(device);
  return primarySlotOf(device);
}

ContextGuard::ContextGuard(CUctx_st* context) : own_(context) {
  SAKER_CHECK(driver().cuCtxGetCurrent(&previous_));
  if (previous_ != own_) SAKER_CHECK(driver().cuCtxSetCurrent(own_));
}

// This and the changes of mode fail only without a working driver.
ContextGuard::~ContextGuard() {
  if (previous_ != own_) static_cast<void>(driver().cuCtxSetCurrent(previous_));
}

DeviceGuard::DeviceGuard(int device) : context_(primaryContextOf(device)) {
  static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_));
}

DeviceGuard::~DeviceGuard() { static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_)); }

void ReleaseGuard::begin(int device) noexcept {
  try {
    if (!processIsExiting()) guard_.emplace(device);
  } catch (const std::exception& error) {
    logDebug(error.what());
  }
}

}  // namespace saker::cuda
