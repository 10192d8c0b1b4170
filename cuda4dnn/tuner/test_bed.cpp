// Runs a step's kernels on stand-in operands.
#include "tuner/test_bed.hpp"

#include <algorithm>

namespace saker::cuda {

TestBed::TestBed(std::shared_ptr<Context> context)
    : context_(context), stream_(std::move(context)) {}

void TestBed::arrange(const Step& step, const std::vector<NamedKernel>& kernels) {
  size_t workspaceBytes = 0;
  for (const NamedKernel& named : kernels) {
    workspaceBytes = std::max(workspaceBytes, named.kernel.workspaceBytes);
  }
  step_ = &step;
  map_.emplace(step, workspaceBytes);
  if (map_->bytes > capacity_) {
    memory_.reset();
    memory_ = context_->allocator().allocate(map_->bytes);
    capacity_ = map_->bytes;
  }
  const auto address = [&](const ScratchMap::Region& region) {
    return region.first ? memory() + *region.first : nullptr;
  };
  inputs_.clear();
  outputs_.clear();
  for (const ScratchMap::Region& region : map_->inputs) inputs_.push_back(address(region));
  for (const ScratchMap::Region& region : map_->outputs) outputs_.push_back(address(region));
}

// Uploads one sample and doubles it on the device, which is much faster than drawing every value.
void TestBed::fill(const ScratchMap::Region& region, DType type) {
  constexpr int64_t kSampleCount = 16381;
  Tensor& sample = samples_[type];
  if (!sample) sample = sampleValues(type, {kSampleCount}, 1);
  std::byte* begin = memory() + region.begin;
  const size_t bytes = region.end - region.begin;
  stream_.copy(begin, sample.data(), std::min(bytes, sample.bytes()));
  for (size_t filled = sample.bytes(); filled < bytes; filled *= 2) {
    stream_.copy(begin + filled, begin, std::min(filled, bytes - filled));
  }
}

void TestBed::fillInputs() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] != nullptr) fill(map_->inputs[i], step_->inputs[i].layout.type);
  }
}

void TestBed::queue(const Kernel& kernel) {
  kernel.run({inputs_, outputs_, memory() + map_->workspace.begin, &stream_}, stream_.get());
}

}  // namespace saker::cuda
