// A caller's streams and memory.
#include "device_resources.hpp"

#include <cstring>

namespace saker {
namespace {

constexpr size_t kPoisonBytes = size_t{4} << 20;
constexpr size_t kMostStreamPools = 16;

}  // namespace

DeviceResources::DeviceResources(const EngineSetup& setup, MemoryGauge gauge)
    : cpu_(setup.cpu), gpu_(setup.gpu), gauge_(std::move(gauge)) {
  streams_[Device::Cpu] = cpu_->newStream();
  startPools();
  if (!gpu_) return;
  streams_[Device::Cuda] = gpu_->newStream();
  uploader_ = std::make_unique<Uploader>(*cpu_, *gpu_, mainStream());
  board_ = std::make_shared<FaultBoard>();
  board_->memory = gpu_->allocateHost(sizeof(Faults));
  board_->faults() = {};
}

// The GPU's own blocks are reused in stream order, so only the host's need wait.
std::unique_ptr<MemoryPool> DeviceResources::newPool(Device device) {
  return std::make_unique<MemoryPool>(
      [this, device](size_t bytes) { return allocate(device, bytes); },
      gpu_ && device == Device::Cpu);
}

void DeviceResources::startPools() {
  for (const Device device : {Device::Cpu, Device::Cuda}) pools_[device] = newPool(device);
  streamPools_.clear();
}

MemoryPool& DeviceResources::resultPool(Device device) {
  if (device == Device::Cpu || !callersStream_) return pool(device);
  if (!streamPools_.contains(*callersStream_)) {
    if (streamPools_.size() == kMostStreamPools) streamPools_.clear();
    streamPools_[*callersStream_] = newPool(device);
  }
  return *streamPools_[*callersStream_];
}

Faults DeviceResources::takeFaults() {
  const Faults faults = board_ ? board_->read() : Faults();
  if (faults.any()) board_->faults() = {};
  return faults;
}

Memory DeviceResources::allocate(Device device, size_t bytes) const {
  bytes = std::max<size_t>(bytes, 1);
  if (device == Device::Cpu) {
    return gauge_.counted(gpu_ ? gpu_->allocateHost(bytes) : cpu_->allocate(bytes), bytes);
  }
  require(gpu_ != nullptr, "GPU memory was asked for, but the model runs on the CPU");
  return gauge_.counted(gpu_->allocate(bytes), bytes);
}

void* DeviceResources::reserve(GrowingMemory& held, Device device, size_t bytes) {
  if (bytes > held.bytes) {
    if (held.memory) wait();
    held = {};
    held = {allocate(device, bytes), bytes};
  }
  return held.memory.get();
}

void DeviceResources::shrink() {
  wait();
  arenas_ = {};
  workspaces_ = {};
  startPools();
}

void DeviceResources::wait() {
  mainStream().wait();
  downloading_ = false;
  pool(Device::Cpu).recycle();
  if (uploader_) uploader_->recycle();
}

void DeviceResources::endTrial() noexcept {
  try {
    wait();
    takeFaults();
  } catch (const std::exception& error) {
    logDebug(error.what());  // the next call on the stream fails too
  }
}

void DeviceResources::setPoisoning(bool poisons) {
  poison_ = poisons ? allocate(Device::Cpu, kPoisonBytes) : nullptr;
  if (poisons) std::memset(poison_.get(), 0xFF, kPoisonBytes);
}

void DeviceResources::poison(Device device, void* address, size_t bytes) {
  for (size_t done = 0; poison_ && done < bytes; done += kPoisonBytes) {
    stream(device).copy(static_cast<std::byte*>(address) + done, poison_.get(),
                        std::min(bytes - done, kPoisonBytes));
  }
}

}  // namespace saker
