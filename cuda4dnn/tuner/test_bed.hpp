// Runs a step's kernels on stand-in operands, to time and to check them.
#pragma once

#include "stream.hpp"
#include "tuner/scratch.hpp"
#include "tuner/tuner.hpp"

namespace saker::cuda {

class TestBed {
 public:
  explicit TestBed(std::shared_ptr<Context> context);

  // Makes room for the step's operands and the largest of the workspaces. Nothing is written.
  void arrange(const Step& step, const std::vector<NamedKernel>& kernels);
  void fillInputs();

  const Step& step() const { return *step_; }
  const ScratchMap& map() const { return *map_; }
  std::byte* memory() const { return static_cast<std::byte*>(memory_.get()); }
  CudaStream& stream() { return stream_; }

  void queue(const Kernel& kernel);
  // Whether data of NaNs gives any. The inputs are filled again afterwards.
  bool passesNanOn(const Kernel& kernel);

 private:
  std::shared_ptr<Context> context_;
  CudaStream stream_;
  Memory memory_;
  size_t capacity_ = 0;
  Memory notFinite_;
  SampleFiller filler_;
  const Step* step_ = nullptr;
  std::optional<ScratchMap> map_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

// Microseconds per launch of each kernel, back to back in a CUDA graph. Clear losers get one try.
// Infinite for a kernel that cannot be captured.
std::vector<double> timeKernels(TestBed& bed, const std::vector<NamedKernel>& kernels);

// Runs each kernel twice on the same random inputs, with NaN in every other byte. Fails, naming the
// kernels, if one writes outside its outputs and workspace, gives other bits the second time, or
// disagrees with the rest.
void verifyKernels(TestBed& bed, const std::vector<NamedKernel>& kernels);

}  // namespace saker::cuda
