// Chooses among each step's candidates by timing them, and remembers the choices.
#pragma once

#include <mutex>

#include "primitive.hpp"
#include "tuner/results.hpp"

namespace saker::cuda {

struct TuningSwitches {
  std::string preferred;  // candidates whose name holds this win, where one of them applies
  bool verify = false;    // see verifyKernels
  bool times = true;      // or else the first candidate wins

  // SAKER_CUDA_CANDIDATES and SAKER_CUDA_VERIFY.
  static TuningSwitches fromEnvironment();
};

struct Offer {
  const Step* step = nullptr;
  Candidates candidates;
  std::function<std::string()> describe;  // the step, for messages
  // Of a fused region: its steps, and what runs a kernel of each in turn. The tuner finds each
  // step's best, and then times those together against the region's own candidates.
  std::vector<Offer> parts;
  std::function<Kernel(std::vector<Kernel>)> join;
};

struct NamedKernel {
  std::string name;
  Kernel kernel;
};

struct Attempt {
  std::optional<Kernel> kernel;
  std::string failure;  // empty too if the candidate does not apply
};
Attempt attempt(const Candidate& candidate);

size_t largestWorkspace(const std::vector<NamedKernel>& kernels);

// Threads may share a tuner. The context's device must be current.
class Tuner {
 public:
  Tuner(std::shared_ptr<Context> context, TuningSwitches switches);

  // A kernel for each offer, which come in the order they run. Fails, naming the step, where no
  // candidate works.
  std::vector<NamedKernel> choose(std::vector<Offer> offers, const PrepareOptions& options = {});

 private:
  class Job;

  std::shared_ptr<Context> context_;
  TuningSwitches switches_;
  TuningResults results_;
  // One thread's launches would spoil another's times, and two could disagree about one step.
  std::mutex timing_;
};

}  // namespace saker::cuda
