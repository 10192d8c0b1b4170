// Tells a listener how far tuning is, once it has taken long enough for a user to wonder.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "runtime/backend.hpp"

namespace saker::cuda {

// Threads may advance it together. Only the one that made it calls the listener.
class ProgressMeter {
 public:
  explicit ProgressMeter(Progress listener,
                         std::chrono::milliseconds interval = std::chrono::seconds(1))
      : listener_(std::move(listener)), interval_(interval), due_(Clock::now() + interval) {}

  void advance(double share) {
    const double done = done_ += share;
    if (std::this_thread::get_id() != owner_) return;
    if (!listener_ || done >= 1 || Clock::now() < due_) return;
    try {
      listener_(done);
    } catch (...) {
      isStopped_ = true;
      throw;
    }
    told_ = true;
    due_ = Clock::now() + interval_;
  }

  // The listener has thrown, so the other threads should begin no more work.
  bool isStopped() const { return isStopped_; }

  // A listener that has heard anything hears 1 last.
  void finish() const {
    if (told_) listener_(1);
  }

 private:
  using Clock = std::chrono::steady_clock;

  Progress listener_;
  std::chrono::milliseconds interval_;
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point due_;
  std::atomic<double> done_ = 0;
  std::atomic<bool> isStopped_ = false;
  bool told_ = false;
};

}  // namespace saker::cuda
