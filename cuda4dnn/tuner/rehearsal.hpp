// Settles close races by timing a whole plan. Among its neighbours a kernel finds its weights and
// its code out of the caches, and overlaps with the kernels before and after it, none of which
// shows when it is timed alone.
#pragma once

#include "tuner/tuner.hpp"

namespace saker::cuda {

struct Contest {
  const Step* step = nullptr;
  std::string key;                   // steps with one key change their kernel together
  std::vector<NamedKernel> kernels;  // the best first
};

// Runs the steps in order on random inputs, and moves a kernel to the front of its contest where
// that makes the run shorter. The heaviest steps go first, and it stops after about a second.
void rehearse(const std::shared_ptr<Context>& context, std::vector<Contest>& contests);

}  // namespace saker::cuda
