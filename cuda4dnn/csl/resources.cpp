// Owners of the runtime's handles, and guards of the calling thread's CUDA state.
#include "csl/resources.hpp"

#include <atomic>
#include <cstdlib>

#include "csl/check.hpp"
#include "graph/error.hpp"

namespace saker::cuda {
namespace {

std::atomic<bool> exiting = false;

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

DeviceGuard::DeviceGuard(int device) : device_(device) {
  SAKER_CHECK(cudaGetDevice(&previous_));
  // Even if it is current: on a new thread, this binds the context that the libraries rely on.
  SAKER_CHECK(cudaSetDevice(device));
}

DeviceGuard::~DeviceGuard() {
  if (previous_ != device_) static_cast<void>(cudaSetDevice(previous_));
}

// This fails only without a working driver, which the guarded call then reports.
void OutsideCapture::exchangeMode() {
  static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_));
}

}  // namespace saker::cuda
