// One device with its libraries and caches. Streams and primitives keep it alive; threads share it.
#pragma once

#include "cache/disk_cache.hpp"
#include "cache/object_cache.hpp"
#include "csl/capture_context.hpp"
#include "csl/memory.hpp"
#include "csl/resources.hpp"
#include "kernels/tensor_view.hpp"
#include "libraries/handles.hpp"

namespace saker::cuda {

// Fails with the reason if none can be used. It opens none.
int countDevices();

class Context {
 public:
  // Fails with the reason if there is no driver, no such device or too old a one.
  explicit Context(const BackendOptions& options);
  ~Context();

  int device() const { return device_; }
  ExitGate* exitGate() const { return exitGate_; }  // may be null
  const std::string& deviceName() const { return deviceName_; }
  // What kernels are chosen for, which SAKER_CUDA_ARCHITECTURE may make an older card.
  const kernels::Gpu& gpu() const { return gpu_; }
  int deviceArchitecture() const { return deviceArchitecture_; }

  const DeviceAllocator& allocator() const { return allocator_; }
  LibraryHandles& libraries() { return libraries_; }
  const CaptureContext& forCapture() const { return *forCapture_; }
  // Its cuDNN handles are made in that context, and so are the streams that they have inside.
  LibraryHandles& librariesForCapture() { return librariesForCapture_; }
  const DiskCache& disk() const { return disk_; }
  ObjectCache& objects() { return objects_; }

  int attribute(cudaDeviceAttr attribute) const;

 private:
  static constexpr size_t kCachedObjects = 1024;

  ReleaseGuard releasing_;
  int device_;
  ExitGate* exitGate_;
  std::string deviceName_;
  int deviceArchitecture_ = 0;
  kernels::Gpu gpu_;
  DeviceAllocator allocator_;
  DiskCache disk_;
  std::optional<CaptureContext> forCapture_;
  LibraryHandles librariesForCapture_;
  LibraryHandles libraries_;  // before the objects, as plans refer to the handles that made them
  ObjectCache objects_{kCachedObjects};
};

}  // namespace saker::cuda
