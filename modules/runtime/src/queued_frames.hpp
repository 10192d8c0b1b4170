// The frames that a session has left on its stream, until it is known what became of them.
#pragma once

#include <deque>

#include "runtime/session.hpp"
#include "workplace.hpp"

namespace saker {

class QueuedFrames {
 public:
  explicit QueuedFrames(Workplace& workplace) : workplace_(workplace) {}

  // Orders the session's stream after other sessions' frames that use these arrays.
  void followUsers(std::span<const Array> inputs, std::span<const Array> outputs) const;
  // Notes the frame that was queued last in its arrays.
  void add(std::span<const Array> inputs, std::span<Array> outputs);

  // The faults of the frames so far. Without `waits`, it waits only if there are any.
  Faults settle(bool waits);

 private:
  Workplace& workplace_;
  std::deque<std::shared_ptr<QueuedFrame>> frames_;
};

}  // namespace saker
