// Chooses among each step's candidates by timing them, and remembers the choices.
#pragma once

#include <mutex>
#include <unordered_map>

#include "primitive.hpp"

namespace saker::cuda {

struct TuningSwitches {
  std::string preferred;  // candidates whose name holds this win, where one of them applies
  bool verify = false;    // see verifyKernels

  // SAKER_CUDA_CANDIDATES and SAKER_CUDA_VERIFY.
  static TuningSwitches fromEnvironment();
};

struct Offer {
  const Step* step = nullptr;
  Candidates candidates;
  std::function<std::string()> describe;  // the step, for messages
};

struct NamedKernel {
  std::string name;
  Kernel kernel;
};

// Threads may share a tuner. The context's device must be current.
class Tuner {
 public:
  Tuner(std::shared_ptr<Context> context, TuningSwitches switches);

  // A kernel for each offer. Fails, naming the step, where no candidate works.
  std::vector<NamedKernel> choose(const std::vector<Offer>& offers);

 private:
  struct Task;

  std::string keyOf(const Offer& offer) const;
  std::optional<std::string> recall(const std::string& key);
  void remember(const std::string& key, const std::string& winner);

  void buildKnown(std::vector<Task>& tasks);
  void tuneOnePerKey(std::vector<Task>& tasks);

  std::shared_ptr<Context> context_;
  TuningSwitches switches_;
  std::string setting_;  // everything beside the step that decides which candidate is fastest
  std::mutex timing_;    // one thread's launches would spoil another's times
  std::mutex memory_;
  std::unordered_map<std::string, std::string> winners_;
};

}  // namespace saker::cuda
