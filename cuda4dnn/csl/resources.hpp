// Owners of the runtime's handles, and guards of the calling thread's CUDA state.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

namespace saker::cuda {

// A global Net outlives the libraries' own globals, and must then leave its handles to the system.
// Exit handlers run in reverse, so call this once after loading each library.
void watchForProcessExit();
bool processIsExiting();

// Nothing can be done about a failure to release, so its status is dropped.
template <auto kRelease>
struct Releaser {
  template <class Handle>
  void operator()(Handle handle) const {
    if (!processIsExiting()) static_cast<void>(kRelease(handle));
  }
};

template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<kRelease>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;
using OwnedGraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

// It never waits for the default stream.
OwnedStream makeStream();
OwnedEvent makeEvent(unsigned flags);

// Makes a device current, and puts the caller's back.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int device_;
  int previous_ = 0;
};

// Lets this thread allocate and free although it may be capturing a graph.
class OutsideCapture {
 public:
  OutsideCapture() { exchangeMode(); }
  ~OutsideCapture() { exchangeMode(); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  void exchangeMode();
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace saker::cuda
