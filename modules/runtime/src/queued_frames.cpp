// Kernels do not say which frame they fault in, so a fault counts for all that are unsettled.
#include "queued_frames.hpp"

namespace saker {

void QueuedFrames::followUsers(std::span<const Array> inputs,
                               std::span<const Array> outputs) const {
  Stream& stream = workplace_.mainStream();
  for (const Array& input : inputs) {
    if (input.use) input.use->orderReading(stream, workplace_.board().get());
  }
  for (const Array& output : outputs) {
    if (output.use) output.use->orderWriting(stream, workplace_.board().get());
  }
}

void QueuedFrames::add(std::span<const Array> inputs, std::span<Array> outputs) {
  std::unique_ptr<Event> end = workplace_.mainStream().newFence();
  workplace_.mainStream().mark(*end);
  const auto& frame =
      frames_.emplace_back(std::make_shared<QueuedFrame>(std::move(end), workplace_.board()));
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
  const FaultBoard& board = *workplace_.board();
  if (waits) workplace_.wait();
  while (!frames_.empty() && frames_.front()->end().isReached() && !board.read().any()) {
    frames_.front()->settle({});
    frames_.pop_front();
  }
  if (!board.read().any()) return {};
  workplace_.wait();
  for (const auto& frame : frames_) frame->settle(board.read());
  frames_.clear();
  return workplace_.takeFaults();
}

}  // namespace saker
