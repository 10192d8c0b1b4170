// Holds the threads that use one network to taking turns, so that none gets another's results.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "graph/graph.hpp"
#include "inference/calls_under_way.hpp"

namespace saker {

class Turns {
 public:
  Turns() = default;
  // For a network that shares the other's plans.
  Turns(const Turns& other) : calls_(other.calls_) {}
  Turns& operator=(const Turns&) = delete;

  // Lasts for one call of the API. Fails while another thread has one; a thread's own may nest.
  class Turn {
   public:
    explicit Turn(Turns& turns);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    Turns& turns_;
    bool isOutermost_;
  };

  // Counts as a call until the result is let go, on any thread.
  std::shared_ptr<void> beginAsynchronousCall();

  // The calling thread has set that input.
  void noteSet(size_t input);
  // The calling thread is about to compute `outputs`. Fails if it had set an input that another
  // thread has replaced, unless it was done with its own value: that has been run, and not just for
  // other outputs of this thread's.
  void noteRun(const std::vector<GraphPort>& inputs, std::span<const std::string> outputs);
  // Inputs that were set to give their shapes to a plan have served their purpose.
  void notePrepared();

 private:
  // The value that one thread gave to one input last.
  struct Claim {
    std::weak_ptr<void> thread;  // expires with it, while a thread's id may come again
    size_t input = 0;
    bool isReplaced = false;
    bool wasRun = false;
    std::vector<size_t> ownOutputs;  // hashes of the names that its own thread computed from it
  };

  std::shared_ptr<CallsUnderWay> calls_ = std::make_shared<CallsUnderWay>();
  std::atomic<std::thread::id> holder_;
  std::vector<Claim> claims_;
};

}  // namespace saker
