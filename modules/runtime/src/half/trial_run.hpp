// A program bound to a frame's inputs and to outputs that nobody gets.
#pragma once

#include "run.hpp"

namespace saker {

class TrialRun {
 public:
  TrialRun(const Program& program, Workplace& workplace, std::span<const Array> inputs)
      : workplace_(workplace),
        outputs_(outputsFor(*program.plan, workplace)),
        run_(program, workplace, staging_, binding_, inputs, outputs_, Device::Cuda) {
    run_.sendInputs();
  }

  // Its memory must outlast its work, and its faults are not the frame's.
  ~TrialRun() {
    try {
      workplace_.wait();
      workplace_.takeFaults();
    } catch (const std::exception& error) {
      logDebug(error.what());  // the next call on the stream fails too
    }
  }
  TrialRun(const TrialRun&) = delete;
  TrialRun& operator=(const TrialRun&) = delete;

  Frame& frame() { return run_.frame(); }

 private:
  // The pools would keep the memory.
  static std::vector<Array> outputsFor(const Plan& plan, const Workplace& workplace) {
    std::vector<Array> outputs(plan.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (plan.buffers[plan.outputs[i].buffer].kind != Buffer::Kind::Output) continue;
      const Layout& layout = plan.outputs[i].layout;
      outputs[i] = {layout.type, layout.shape, Device::Cuda,
                    workplace.allocate(Device::Cuda, layout.packedBytes())};
    }
    return outputs;
  }

  Workplace& workplace_;
  Staging staging_;
  Binding binding_;
  std::vector<Array> outputs_;
  Run run_;
};

}  // namespace saker
