// Waits for queued frames, and reports what went wrong in them.
#include "runtime/tensor_use.hpp"

namespace saker {

Faults FaultBoard::read() const {
  const volatile Faults& now = faults();
  return {{now.badIndex.found, now.badIndex.lowest, now.badIndex.end}, now.notFinite};
}

void failForQueuedFrame(const Faults& faults) {
  const auto [found, lowest, end] = faults.badIndex;
  require(faults.notFinite != 0,
          "a frame that was queued on a stream failed: expected an index in [", lowest, ", ", end,
          "), found ", found);
  fail(
      "a frame that was queued on a stream overflowed FP16 or held a NaN, so its results and "
      "those of the frames around it may be wrong; run them again, which widens the layers at "
      "fault");
}

void QueuedFrame::settle(const Faults& faults) {
  const std::lock_guard lock(mutex_);
  faults_ = faults;
}

void QueuedFrame::awaitResults() {
  end_->wait();
  const std::lock_guard lock(mutex_);
  const Faults faults = faults_.value_or(board_->read());
  if (!faults.any()) return;
  if (!faults_) board_->reported = true;
  failForQueuedFrame(faults);
}

void TensorUse::noteReader(std::shared_ptr<QueuedFrame> frame) {
  const std::lock_guard lock(mutex_);
  std::erase_if(readers_, [&](const std::shared_ptr<QueuedFrame>& earlier) {
    return earlier->board() == frame->board() || earlier->end().isReached();
  });
  readers_.push_back(std::move(frame));
}

void TensorUse::noteWriter(std::shared_ptr<QueuedFrame> frame) {
  const std::lock_guard lock(mutex_);
  readers_.clear();
  writer_ = std::move(frame);
}

TensorUse::Frames TensorUse::users(bool withReaders) const {
  const std::lock_guard lock(mutex_);
  Frames frames = withReaders ? readers_ : Frames();
  if (writer_) frames.push_back(writer_);
  return frames;
}

void TensorUse::awaitReading() const {
  for (const auto& frame : users(false)) frame->awaitResults();
}

void TensorUse::awaitWriting() const {
  for (const auto& frame : users(true)) frame->end().wait();
}

void TensorUse::orderReading(Stream& stream, const FaultBoard* own) const {
  for (const auto& frame : users(false)) {
    if (frame->board() != own) stream.follow(frame->end());
  }
}

void TensorUse::orderWriting(Stream& stream, const FaultBoard* own) const {
  for (const auto& frame : users(true)) {
    if (frame->board() != own) stream.follow(frame->end());
  }
}

}  // namespace saker
