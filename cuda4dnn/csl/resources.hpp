// Owners of the runtime's handles, and guards of the calling thread's CUDA state.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <optional>
#include <type_traits>

struct CUctx_st;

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

// Starts the device's primary context, also after a cudaDeviceReset. Like the runtime's own, it
// then lasts as long as the process.
void openDevice(int device);
CUctx_st* primaryContextOf(int device);

// Makes a context current, and puts back the caller's or its lack of one.
class ContextGuard {
 public:
  explicit ContextGuard(CUctx_st* context);
  ~ContextGuard();
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

 private:
  CUctx_st* previous_ = nullptr;
  CUctx_st* own_;
};

// The same for a device's primary context, where cudaSetDevice would open GPU 0 to put it back. It
// also lets this thread allocate and wait while any thread captures.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  ContextGuard context_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// As the first member of a class whose destructor calls begin(), it keeps the device current while
// the other members go.
class ReleaseGuard {
 public:
  void begin(int device) noexcept;

 private:
  std::optional<DeviceGuard> guard_;
};

}  // namespace saker::cuda
