// Kernels do not say which frame they fault in, so a fault counts for all that are unsettled.
#include "queued_frames.hpp"

namespace saker {

void QueuedFrames::followUsers(std::span<const Array> inputs,
                               std::span<const Array> outputs) const {
  Stream& stream = resources_.mainStream();
  for (const Array& input : inputs) {
    if (input.use) input.use->orderReading(stream, resources_.board().get());
  }
  for (const Array& output : outputs) {
    if (output.use) output.use->orderWriting(stream, resources_.board().get());
  }
}

void QueuedFrames::add(std::span<const Array> inputs, std::span<Array> outputs) {
  std::unique_ptr<Event> end = resources_.mainStream().newFence();
  resources_.mainStream().mark(*end);
  const auto& frame =
      frames_.emplace_back(std::make_shared<QueuedFrame>(std::move(end), resources_.board()));
  for (const Array& input : inputs) {
    if (input.use) input.use->noteReader(frame);
  }
  for (Array& output : outputs) {
    if (!output.use) output.use = std::make_shared<TensorUse>();
    output.use->noteWriter(frame);
  }
}

Faults QueuedFrames::settle(bool waits) {
  if (frames_.empty()) return {};
  const FaultBoard& board = *resources_.board();
  if (waits) resources_.wait();
  while (!frames_.empty() && frames_.front()->end().isReached() && !board.read().any()) {
    frames_.front()->settle({});
    frames_.pop_front();
  }
  if (!board.read().any()) return {};
  resources_.wait();
  for (const auto& frame : frames_) frame->settle(board.read());
  frames_.clear();
  return resources_.takeFaults();
}

}  // namespace saker
