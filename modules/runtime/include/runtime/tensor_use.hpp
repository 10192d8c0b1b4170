// The frames that were left on a stream and may still use a tensor.
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/backend.hpp"

namespace saker {

// A context's Faults, which outlive it with its frames.
struct FaultBoard {
  Memory memory;
  std::atomic<bool> reported = false;  // by a result, which spares the next call from it

  Faults& faults() const { return *static_cast<Faults*>(memory.get()); }
  // Kernels may be writing.
  Faults read() const;
};

// A run whose call has returned.
class QueuedFrame {
 public:
  QueuedFrame(std::unique_ptr<Event> end, std::shared_ptr<FaultBoard> board)
      : end_(std::move(end)), board_(std::move(board)) {}

  const Event& end() const { return *end_; }
  const FaultBoard* board() const { return board_.get(); }

  // Its context says what became of it before the board is wiped.
  void settle(const Faults& faults);
  // Waits, and fails if its results may be wrong.
  void awaitResults();

 private:
  std::unique_ptr<Event> end_;
  std::shared_ptr<FaultBoard> board_;
  std::mutex mutex_;
  std::optional<Faults> faults_;
};

[[noreturn]] void failForQueuedFrame(const Faults& faults);

// Threads may share it.
class TensorUse {
 public:
  void noteReader(std::shared_ptr<QueuedFrame> frame);
  // Null for a write that has ended. Either comes after all earlier uses.
  void noteWriter(std::shared_ptr<QueuedFrame> frame);

  // For the host. Reading fails if the writer's results may be wrong.
  void awaitReading() const;
  void awaitWriting() const;
  // For a stream, which need not wait for the frames of its own context, whose board is `own`.
  void orderReading(Stream& stream, const FaultBoard* own) const;
  void orderWriting(Stream& stream, const FaultBoard* own) const;

 private:
  using Frames = std::vector<std::shared_ptr<QueuedFrame>>;
  Frames users(bool withReaders) const;

  mutable std::mutex mutex_;
  std::shared_ptr<QueuedFrame> writer_;
  Frames readers_;  // the last of each context
};

}  // namespace saker
