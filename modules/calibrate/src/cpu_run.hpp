// A graph running on the CPU, for measuring it.
#pragma once

#include "calibrate/calibrate.hpp"
#include "runtime/context_impl.hpp"

namespace saker::calibration {

using Tensors = std::vector<HostTensor>;

std::vector<std::optional<InputSpec>> specsOf(const Tensors& inputs);
std::vector<std::string> outputNamesOf(const Graph& graph);

class CpuRun {
 public:
  // The graph must outlive this.
  CpuRun(const Graph& graph, CompileOptions options);

  // The graph's outputs as Float32. The next call may overwrite them.
  Tensors operator()(const Tensors& inputs);
  // Of the last call.
  const Plan& plan() const { return *session_.lastPlan(); }

 private:
  std::vector<std::string> names_;
  ContextImpl session_;
  std::vector<Array> outputs_;
};

}  // namespace saker::calibration
