// Lets the steps of a segment that is being captured run side by side, as their plan allows.
#pragma once

#include <algorithm>

#include "runtime/backend.hpp"

namespace saker {

class Branches {
 public:
  // Unless `wanted`, and outside a capture, steps run in turn.
  Branches(Stream& stream, std::span<const Step> steps, bool wanted)
      : stream_(stream),
        areUsed_(wanted && stream.canBranch() &&
                 std::ranges::any_of(steps, [](const Step& step) { return step.lane > 0; })) {}

  bool areUsed() const { return areUsed_; }

  void begin(const Step& step) {
    if (!areUsed_) return;
    if (step.after.empty()) return join();
    stream_.resumeAfter(step.after);
    std::erase_if(looseEnds_, [&](size_t end) { return std::ranges::count(step.after, end) > 0; });
  }

  void end(size_t step) {
    if (!areUsed_) return;
    stream_.noteEnd(step);
    looseEnds_.push_back(step);
  }

  // What is queued from now on follows all steps so far.
  void join() {
    if (!looseEnds_.empty()) stream_.resumeAfter(looseEnds_);
    looseEnds_.clear();
  }

 private:
  Stream& stream_;
  bool areUsed_;
  std::vector<size_t> looseEnds_;  // the steps that none follows yet
};

}  // namespace saker
