// The streams and memory that one caller's runs use.
#pragma once

#include "executable.hpp"
#include "memory_pool.hpp"
#include "runtime/tensor_use.hpp"
#include "uploader.hpp"

namespace saker {

// Memory that is replaced when more is asked for.
struct GrowingMemory {
  Memory memory;
  size_t bytes = 0;
};

class Frame;

// Sees each step of a run, those inside If and Loop too.
class StepObserver {
 public:
  virtual ~StepObserver() = default;
  virtual void before(const Frame& frame, const Step& step) = 0;
  virtual void after(const Frame& frame, const Step& step) = 0;
};

class DeviceResources {
 public:
  DeviceResources(const EngineSetup& setup, MemoryGauge gauge);

  Device mainDevice() const { return gpu_ ? Device::Cuda : Device::Cpu; }
  Stream& stream(Device device) const { return *streams_[device]; }
  Stream& mainStream() const { return stream(mainDevice()); }
  // Queues a copy from any memory of the host's to the GPU.
  void upload(void* destination, const void* source, size_t bytes) {
    uploader_->send(destination, source, bytes);
  }

  // Host memory is of the kind that the GPU, if there is one, copies at full speed.
  Memory allocate(Device device, size_t bytes) const;
  void* reserve(GrowingMemory& held, Device device, size_t bytes);
  void* arena(Device device, size_t bytes) { return reserve(arenas_[device], device, bytes); }
  void* workspace(Device device, size_t bytes) {
    return reserve(workspaces_[device], device, bytes);
  }
  MemoryPool& pool(Device device) const { return *pools_[device]; }
  // A result may be let go of while the stream that it was made for still reads it, so each of the
  // caller's streams has a pool. With none, the results are for the default streams.
  void setCallersStream(std::optional<void*> stream) { callersStream_ = stream; }
  MemoryPool& resultPool(Device device);

  // Null on the CPU, which throws at once.
  const std::shared_ptr<FaultBoard>& board() const { return board_; }
  // Wipes the board. The stream must be idle.
  Faults takeFaults();
  StepObserver* observer = nullptr;

  // Frees the arenas, the workspaces and what the pools keep for later.
  void shrink();

  void wait();
  // For a trial's destructor: its memory must outlast its work, and its faults are not the frame's.
  void endTrial() noexcept;
  void noteDownload() { downloading_ = true; }
  // To be called before the host reads what the GPU may have been asked to send.
  void awaitDownloads() {
    if (downloading_) wait();
  }

  // Fills memory with bits that are NaN in every float type, if poisoning is on.
  void poison(Device device, void* address, size_t bytes);
  void setPoisoning(bool poisons);

 private:
  std::unique_ptr<MemoryPool> newPool(Device device);
  void startPools();

  std::shared_ptr<Backend> cpu_;
  std::shared_ptr<Backend> gpu_;
  MemoryGauge gauge_;
  PerDevice<GrowingMemory> arenas_;
  PerDevice<GrowingMemory> workspaces_;
  PerDevice<std::unique_ptr<MemoryPool>> pools_;
  std::map<void*, std::unique_ptr<MemoryPool>> streamPools_;
  std::optional<void*> callersStream_;
  std::shared_ptr<FaultBoard> board_;
  Memory poison_;
  PerDevice<std::unique_ptr<Stream>> streams_;
  std::unique_ptr<Uploader> uploader_;  // with a GPU
  bool downloading_ = false;
};

}  // namespace saker
