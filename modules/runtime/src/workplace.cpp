// A caller's streams and memory.
#include "workplace.hpp"

#include <cstring>

namespace saker {
namespace {

constexpr size_t kPoisonBytes = size_t{4} << 20;

}  // namespace

Workplace::Workplace(const EngineSetup& setup, MemoryGauge gauge)
    : cpu_(setup.cpu), gpu_(setup.gpu), gauge_(std::move(gauge)) {
  streams_[Device::Cpu] = cpu_->newStream();
  if (gpu_) streams_[Device::Cuda] = gpu_->newStream();
  startPools();
}

void Workplace::startPools() {
  for (const Device device : {Device::Cpu, Device::Cuda}) {
    // The GPU's own blocks are reused in stream order, so only the host's need wait.
    pools_[device] = std::make_unique<MemoryPool>(
        [this, device](size_t bytes) { return allocate(device, bytes); },
        gpu_ && device == Device::Cpu);
  }
}

Memory Workplace::allocate(Device device, size_t bytes) const {
  bytes = std::max<size_t>(bytes, 1);
  if (device == Device::Cpu) {
    return gauge_.counted(gpu_ ? gpu_->allocateHost(bytes) : cpu_->allocate(bytes), bytes);
  }
  require(gpu_ != nullptr, "GPU memory was asked for, but the model runs on the CPU");
  return gauge_.counted(gpu_->allocate(bytes), bytes);
}

void* Workplace::reserve(GrowingMemory& held, Device device, size_t bytes) {
  if (bytes > held.bytes) {
    if (held.memory) wait();
    held = {};
    held = {allocate(device, bytes), bytes};
  }
  return held.memory.get();
}

void Workplace::shrink() {
  wait();
  arenas_ = {};
  workspaces_ = {};
  startPools();
}

void Workplace::wait() {
  mainStream().wait();
  downloading_ = false;
  pool(Device::Cpu).recycle();
}

void Workplace::setPoisoning(bool poisons) {
  poison_ = poisons ? allocate(Device::Cpu, kPoisonBytes) : nullptr;
  if (poisons) std::memset(poison_.get(), 0xFF, kPoisonBytes);
}

void Workplace::poison(Device device, void* address, size_t bytes) {
  for (size_t done = 0; poison_ && done < bytes; done += kPoisonBytes) {
    stream(device).copy(static_cast<std::byte*>(address) + done, poison_.get(),
                        std::min(bytes - done, kPoisonBytes));
  }
}

}  // namespace saker
