// Watches what the convolutions and products of a model read, sample by sample.
#pragma once

#include "cpu_run.hpp"

namespace saker::calibration {

class RangeFinder {
 public:
  explicit RangeFinder(const Graph& graph);

  void add(const Tensors& inputs);
  // Replaces the scheme's ranges and means.
  void fill(Int8Scheme& scheme, const CalibrationRequest& request) const;

 private:
  struct ChannelSums {
    std::vector<double> sums;
    int64_t perChannel = 0;
    void add(const HostTensor& values, int axis);
  };

  void prepareFor(const Tensors& inputs);

  const Graph& graph_;
  std::map<LayerOperand, Histogram> operands_;
  std::map<LayerId, ChannelSums> channels_;
  std::vector<Histogram> inputs_;
  std::vector<Histogram> outputs_;

  // For the shapes of the latest sample: the optimised graph, with an output more for each probe.
  std::vector<std::optional<InputSpec>> specs_;
  Graph probed_;
  std::vector<std::pair<Probe, size_t>> probes_;  // with the number of the output
  std::optional<CpuRun> run_;
};

}  // namespace saker::calibration
