// Times the steps of an executable.
#pragma once

#include "device_resources.hpp"
#include "runtime/context_impl.hpp"

namespace saker {

// Runs the executable several times, into outputs of its own on `where`.
std::vector<StepTime> profileExecutable(const Executable& executable, DeviceResources& resources,
                                        std::span<const Array> inputs, Device where);

}  // namespace saker
