// Runs a step's kernels on stand-in operands.
#include "tuner/test_bed.hpp"

#include "csl/check.hpp"

namespace saker::cuda {

TestBed::TestBed(std::shared_ptr<Context> context)
    : context_(context), stream_(std::move(context)) {}

void TestBed::arrange(const Step& step, const std::vector<NamedKernel>& kernels) {
  step_ = &step;
  map_.emplace(step, largestWorkspace(kernels));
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

void TestBed::fillInputs() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto [begin, end, first] = map_->inputs[i];
    if (first) filler_.fill(stream_, memory() + begin, end - begin, step_->inputs[i].layout.type);
  }
}

void TestBed::queue(const Kernel& kernel) {
  kernel.run({inputs_, outputs_, memory() + map_->workspace.begin, &stream_}, stream_.get());
}

bool TestBed::passesNanOn(const Kernel& kernel) {
  constexpr int kNanByte = 0xFF;
  if (!notFinite_) notFinite_ = context_->allocator().allocatePinned(sizeof(uint32_t));
  uint32_t& found = *static_cast<uint32_t*>(notFinite_.get());
  found = 0;
  const auto [begin, end, first] = map_->inputs[0];
  SAKER_CHECK(cudaMemsetAsync(memory() + begin, kNanByte, end - begin, stream_.get()));
  queue(kernel);
  stream_.survey(outputs_[0], step_->outputs[0].layout, nullptr, &found);
  filler_.fill(stream_, memory() + begin, end - begin, step_->inputs[0].layout.type);
  stream_.wait();
  return found != 0;
}

}  // namespace saker::cuda
