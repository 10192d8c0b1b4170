// Shows what rounding the weights does. Each pixel gets the same error from them, so unlike that of
// stored values it does not average out in a pool or in attention.
#pragma once

#include "frame.hpp"

namespace saker {

// Whether it multiplies in 16 bits by constants that have more.
bool roundsWeights(const Step& step);

// The steps in runs of a bounded number of weights, so that their copies take little memory.
// One that has more is left out: it is a dense layer on few rows, where dithering shows as much.
std::vector<std::vector<size_t>> inBatchesOfWeights(const Plan& plan,
                                                    const std::vector<size_t>& steps);

// A frame's twin on the same tensors. Each weight of some steps has moved from its rounded value
// towards its true one, and on to kFactor times that distance.
class MagnifiedWeights {
 public:
  // Enough to show through a second rounding, and little enough for the results to follow linearly.
  static constexpr float kFactor = 8;

  MagnifiedWeights(const Frame& original, std::span<const size_t> steps);
  ~MagnifiedWeights() { frame_.resources.endTrial(); }
  MagnifiedWeights(const MagnifiedWeights&) = delete;
  MagnifiedWeights& operator=(const MagnifiedWeights&) = delete;

  const Frame& frame() const { return frame_; }

 private:
  Executable executable_;
  Memory workspace_;
  Addresses addresses_;
  Frame frame_;
};

}  // namespace saker
