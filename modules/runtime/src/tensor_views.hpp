// Work on tensors whose layouts are known only during the run.
#pragma once

#include "frame.hpp"

namespace saker {

// From the pool. The layout is packed.
TensorView newTensor(const Frame& frame, Device device, const Layout& layout);
TensorView subviewOf(const TensorView& view, Layout layout, int64_t offset);

// `step` gives the op and the constants, the views all else. `name` tells the op and its parameters
// from all others in the frame's executable.
void runOnTensors(const Frame& frame, const Step& step, std::string name,
                  std::span<const TensorView> inputs, std::span<const TensorView> outputs);

// Pairwise, all on one device.
void copyTensors(const Frame& frame, std::span<const TensorView> from,
                 std::span<const TensorView> to);
TensorView converted(const Frame& frame, const TensorView& view, const Layout& layout);
// The view itself if it is there already.
TensorView movedTo(const Frame& frame, const TensorView& view, Device device);

// Dense and in its logical type. Waits for the GPU if it must.
HostTensor readOnHost(const Frame& frame, const TensorView& view);
TensorView hostTensorOf(const Frame& frame, const HostTensor& tensor);

}  // namespace saker
