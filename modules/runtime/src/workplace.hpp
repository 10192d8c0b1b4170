// The streams and memory that one caller's runs use.
#pragma once

#include "memory_pool.hpp"
#include "program.hpp"

namespace saker {

// Memory that is replaced when more is asked for.
struct GrowingMemory {
  Memory memory;
  size_t bytes = 0;
};

class Workplace {
 public:
  Workplace(const EngineSetup& setup, MemoryGauge gauge);

  Device mainDevice() const { return gpu_ ? Device::Cuda : Device::Cpu; }
  Stream& stream(Device device) const { return *streams_[device]; }
  Stream& mainStream() const { return stream(mainDevice()); }

  // Host memory is of the kind that the GPU, if there is one, copies at full speed.
  Memory allocate(Device device, size_t bytes) const;
  void* reserve(GrowingMemory& held, Device device, size_t bytes);
  void* arena(Device device, size_t bytes) { return reserve(arenas_[device], device, bytes); }
  void* workspace(Device device, size_t bytes) {
    return reserve(workspaces_[device], device, bytes);
  }
  MemoryPool& pool(Device device) const { return *pools_[device]; }

  // Frees the arenas, the workspaces and what the pools keep for later.
  void shrink();

  void wait();
  void noteDownload() { downloading_ = true; }
  // To be called before the host reads what the GPU may have been asked to send.
  void awaitDownloads() {
    if (downloading_) wait();
  }

  // Fills memory with bits that are NaN in every float type, if poisoning is on.
  void poison(Device device, void* address, size_t bytes);
  void setPoisoning(bool poisons);

 private:
  void startPools();

  std::shared_ptr<Backend> cpu_;
  std::shared_ptr<Backend> gpu_;
  MemoryGauge gauge_;
  PerDevice<GrowingMemory> arenas_;
  PerDevice<GrowingMemory> workspaces_;
  PerDevice<std::unique_ptr<MemoryPool>> pools_;
  Memory poison_;
  PerDevice<std::unique_ptr<Stream>> streams_;
  bool downloading_ = false;
};

}  // namespace saker
