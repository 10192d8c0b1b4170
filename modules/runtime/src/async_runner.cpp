// Hands jobs to lanes in the order they come.
#include "runtime/async_runner.hpp"

#include <utility>

#include "runtime/exit_gate.hpp"

namespace saker {

AsyncRunner::~AsyncRunner() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  submitted_.notify_all();
  for (std::thread& lane : lanes_) lane.join();
}

void AsyncRunner::submit(Job job) {
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [&] { return unfinished_ <= mostLanes_; });
  if (unfinished_ >= lanes_.size() && lanes_.size() < mostLanes_) {
    lanes_.emplace_back(
        [this, session = std::make_unique<ContextImpl>(engine_)] { serve(*session); });
  }
  waiting_.push_back(std::move(job));
  ++unfinished_;
  submitted_.notify_one();
}

void AsyncRunner::serve(ContextImpl& session) {
  std::unique_lock lock(mutex_);
  while (true) {
    submitted_.wait(lock, [&] { return closing_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    Job job = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    // An exit does not wait for the frames that have not begun.
    ExitGate::ofProcess().passIfOpen([&] { std::exchange(job, nullptr)(session); });
    job = nullptr;
    lock.lock();
    --unfinished_;
    finished_.notify_one();
  }
}

}  // namespace saker
