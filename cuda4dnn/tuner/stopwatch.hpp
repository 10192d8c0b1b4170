// Times some launches as they will run: inside a CUDA graph, each right after another.
#pragma once

#include "runtime/backend.hpp"

namespace saker::cuda {

class Stopwatch {
 public:
  // What `warmUp` queues comes first and is not timed.
  Stopwatch(Stream& stream, const std::function<void()>& warmUp, const std::function<void()>& work)
      : stream_(stream), start_(stream.newEvent()), end_(stream.newEvent()) {
    recording_ = stream.capture([&] {
      warmUp();
      stream.mark(*start_);
      work();
      stream.mark(*end_);
    });
    require(recording_ != nullptr, "another thread has spoilt the capture");
  }

  void queue() const { stream_.replay(*recording_); }
  // Of the last run, which must have ended.
  double microseconds() const { return 1e3 * end_->millisecondsSince(*start_); }

 private:
  Stream& stream_;
  std::unique_ptr<Event> start_;
  std::unique_ptr<Event> end_;
  std::unique_ptr<CapturedGraph> recording_;
};

// About the least that the step can take on a fast card, launch included.
inline double leastMicroseconds(const Step& step) {
  const StepCost cost = costOf(step);
  return 1 + std::max(cost.bytes / 3e6, cost.operations / 5e8);
}

}  // namespace saker::cuda
