// The frames that a context has left on its stream, until it is known what became of them.
#pragma once

#include <deque>

#include "device_resources.hpp"
#include "runtime/context_impl.hpp"

namespace saker {

class QueuedFrames {
 public:
  explicit QueuedFrames(DeviceResources& resources) : resources_(resources) {}

  // Orders the context's stream after other contexts' frames that use these arrays.
  void followUsers(std::span<const Array> inputs, std::span<const Array> outputs) const;
  // Notes the frame that was queued last in its arrays.
  void add(std::span<const Array> inputs, std::span<Array> outputs);

  // The faults of the frames so far. Without `waits`, it waits only if there are any.
  Faults settle(bool waits);

 private:
  DeviceResources& resources_;
  std::deque<std::shared_ptr<QueuedFrame>> frames_;
};

}  // namespace saker
