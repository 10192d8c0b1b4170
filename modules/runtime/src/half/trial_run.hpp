// An executable bound to a frame's inputs and to outputs that nobody gets.
#pragma once

#include "io_binding.hpp"

namespace saker {

class TrialRun {
 public:
  TrialRun(const Executable& executable, DeviceResources& resources, std::span<const Array> inputs)
      : resources_(resources),
        outputs_(outputsFor(*executable.plan, resources)),
        run_(executable, resources, staging_, addresses_, inputs, outputs_, Device::Cuda) {
    run_.sendInputs();
  }

  ~TrialRun() { resources_.endTrial(); }
  TrialRun(const TrialRun&) = delete;
  TrialRun& operator=(const TrialRun&) = delete;

  Frame& frame() { return run_.frame(); }

 private:
  // The pools would keep the memory.
  static std::vector<Array> outputsFor(const Plan& plan, const DeviceResources& resources) {
    std::vector<Array> outputs(plan.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (plan.buffers[plan.outputs[i].buffer].kind != Buffer::Kind::Output) continue;
      const Layout& layout = plan.outputs[i].layout;
      outputs[i] = {layout.type, layout.shape, Device::Cuda,
                    resources.allocate(Device::Cuda, layout.packedBytes())};
    }
    return outputs;
  }

  DeviceResources& resources_;
  Staging staging_;
  Addresses addresses_;
  std::vector<Array> outputs_;
  IoBinding run_;
};

}  // namespace saker
