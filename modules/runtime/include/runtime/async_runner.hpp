// Runs several frames at once, so that one's copies overlap another's computing.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "runtime/context_impl.hpp"

namespace saker {

// Each lane is a thread with a context, and starts when the others are busy. One thread at a time
// may submit.
class AsyncRunner {
 public:
  using Job = std::function<void(ContextImpl&)>;  // must not throw

  AsyncRunner(std::shared_ptr<EngineImpl> engine, size_t mostLanes)
      : engine_(std::move(engine)), mostLanes_(mostLanes) {}
  // Finishes the jobs.
  ~AsyncRunner();

  // Blocks while every lane is busy and a job is waiting already.
  void submit(Job job);

 private:
  void serve(ContextImpl& session);

  std::shared_ptr<EngineImpl> engine_;
  size_t mostLanes_;
  std::mutex mutex_;
  std::condition_variable submitted_;
  std::condition_variable finished_;
  std::deque<Job> waiting_;
  size_t unfinished_ = 0;
  bool closing_ = false;
  std::vector<std::thread> lanes_;
};

}  // namespace saker
