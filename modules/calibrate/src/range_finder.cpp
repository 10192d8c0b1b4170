// Watches what the convolutions and products of a model read, sample by sample.
#include "range_finder.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cpu/cpu.hpp"

namespace saker::calibration {

RangeFinder::RangeFinder(const Graph& graph)
    : graph_(graph), inputs_(graph.inputs.size()), outputs_(graph.outputs.size()) {}

void RangeFinder::ChannelSums::add(const HostTensor& values, int axis) {
  sums.resize(values.shape()[axis]);
  const int64_t length = elementCount(values.shape(), axis + 1, values.rank());
  const float* run = values.values<const float>().data();
  for (int64_t number = 0; number < values.count() / length; ++number, run += length) {
    sums[number % sums.size()] += std::reduce(run, run + length, 0.0);
  }
  perChannel += values.count() / std::ssize(sums);
}

void RangeFinder::prepareFor(const Tensors& inputs) {
  run_.reset();
  probes_.clear();
  specs_ = specsOf(inputs);
  probed_ = specialize(graph_, specs_, outputNamesOf(graph_));
  probed_.layers = graph_.layers;
  const CompileOptions options;
  ConstantFolder folder(cpu::evaluate);
  Compilation compilation{options, cpu::target(), nullptr, folder, {Memory(), &graph_.layers}};
  std::vector<GraphPort>& ports = probed_.outputs;
  for (const Probe& probe : prepareForCalibration(probed_, compilation)) {
    const size_t number = std::ranges::find(ports, probe.value, &GraphPort::value) - ports.begin();
    if (number == ports.size()) ports.push_back({"", probe.value});
    probes_.emplace_back(probe, number);
  }
  for (size_t number = 0; number < ports.size(); ++number) ports[number].name = text(number);
  run_.emplace(probed_, CompileOptions{.fusion = false});  // it is fused already
}

void RangeFinder::add(const Tensors& inputs) {
  if (!run_ || specsOf(inputs) != specs_) prepareFor(inputs);
  const Tensors results = (*run_)(inputs);
  for (const auto& [probe, number] : probes_) {
    operands_[probe.operand].add(results[number].values<const float>());
    // A layer of several products has no one set of channels.
    const auto operandOf = [](const auto& each) { return each.first.operand; };
    if (!probe.operand.isResidual && std::ranges::count(probes_, probe.operand, operandOf) == 1) {
      channels_[probe.operand.layer].add(results[number], probe.channelAxis);
    }
  }
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].add(results[i].values<const float>());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i].add(inputs[i].converted(DType::Float32).values<const float>());
  }
}

void RangeFinder::fill(Int8Scheme& scheme, const CalibrationRequest& request) const {
  // The other methods trade saturation for finer steps, which FP8 does not get from a narrow range.
  const bool keepsAll =
      request.precision == Precision::Fp8 && request.method != RangeMethod::Percentile;
  const RangeMethod method = keepsAll ? RangeMethod::MinMax : request.method;
  scheme.ranges.clear();
  for (const auto& [operand, histogram] : operands_) {
    scheme.ranges[operand] = histogram.range(method, request.percentile);
  }
  scheme.means.clear();
  for (const auto& [layer, channels] : channels_) {
    std::vector<float> means;
    for (const double sum : channels.sums) {
      const double mean = sum / static_cast<double>(channels.perChannel);
      means.push_back(std::isfinite(mean) ? static_cast<float>(mean) : 0);
    }
    scheme.means[layer] = HostTensor::of({std::ssize(means)}, means);
  }
  const auto extremesOf = [](const std::vector<Histogram>& histograms) {
    std::vector<ValueRange> ranges(histograms.size());
    std::ranges::transform(histograms, ranges.begin(), &Histogram::extremes);
    return ranges;
  };
  scheme.inputRanges = extremesOf(inputs_);
  scheme.outputRanges = extremesOf(outputs_);
}

}  // namespace saker::calibration
