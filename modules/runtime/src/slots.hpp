// Work on tensors whose layouts are known only during the run.
#pragma once

#include "frame.hpp"

namespace saker {

// From the pool. The layout is packed.
Slot newSlot(const Frame& frame, Device device, const Layout& layout);
Slot viewOf(const Slot& slot, Layout layout, int64_t offset);

// `step` gives the op and the constants, the slots all else. `name` tells the op and its parameters
// from all others in the frame's program.
void runOnSlots(const Frame& frame, const Step& step, std::string name,
                std::span<const Slot> inputs, std::span<const Slot> outputs);

// Pairwise, all on one device.
void copySlots(const Frame& frame, std::span<const Slot> from, std::span<const Slot> to);
Slot converted(const Frame& frame, const Slot& slot, const Layout& layout);
// The slot itself if it is there already.
Slot movedTo(const Frame& frame, const Slot& slot, Device device);

// Dense and in its logical type. Waits for the GPU if it must.
Tensor readOnHost(const Frame& frame, const Slot& slot);
Slot hostSlotOf(const Frame& frame, const Tensor& tensor);

}  // namespace saker
