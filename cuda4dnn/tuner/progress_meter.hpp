// Tells a listener how far tuning is, once it has taken long enough for a user to wonder.
#pragma once

#include <chrono>
#include <mutex>

#include "runtime/backend.hpp"

namespace saker::cuda {

// Threads may advance it together.
class ProgressMeter {
 public:
  explicit ProgressMeter(Progress listener,
                         std::chrono::milliseconds interval = std::chrono::seconds(1))
      : listener_(std::move(listener)), interval_(interval), due_(Clock::now() + interval) {}

  void advance(double share) {
    const std::lock_guard lock(mutex_);
    done_ += share;
    if (!listener_ || done_ >= 1 || Clock::now() < due_) return;
    listener_(done_);
    told_ = true;
    due_ = Clock::now() + interval_;
  }

  // A listener that has heard anything hears 1 last.
  void finish() const {
    if (told_) listener_(1);
  }

 private:
  using Clock = std::chrono::steady_clock;

  Progress listener_;
  std::chrono::milliseconds interval_;
  std::mutex mutex_;
  Clock::time_point due_;
  double done_ = 0;
  bool told_ = false;
};

}  // namespace saker::cuda
