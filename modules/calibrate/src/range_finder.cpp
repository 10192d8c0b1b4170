// Watches what the convolutions and products of a model read, sample by sample.
#include "range_finder.hpp"

#include <algorithm>

#include "cpu/cpu.hpp"

namespace saker::calibration {

RangeFinder::RangeFinder(const Graph& graph)
    : graph_(graph), inputs_(graph.inputs.size()), outputs_(graph.outputs.size()) {}

void RangeFinder::prepareFor(const Tensors& inputs) {
  run_.reset();
  probes_.clear();
  specs_ = specsOf(inputs);
  probed_ = specialize(graph_, specs_, outputNamesOf(graph_));
  probed_.layers = graph_.layers;
  const CompileOptions options;
  ConstantFolder folder(cpu::evaluate);
  Compilation compilation{options, cpu::target(), nullptr, folder, {Memory(), &graph_.layers}};
  std::vector<Port>& ports = probed_.outputs;
  for (const auto& [operand, value] : prepareForCalibration(probed_, compilation)) {
    const size_t number = std::ranges::find(ports, value, &Port::value) - ports.begin();
    if (number == ports.size()) ports.push_back({"", value});
    probes_.emplace_back(operand, number);
  }
  for (size_t number = 0; number < ports.size(); ++number) ports[number].name = text(number);
  run_.emplace(probed_, CompileOptions{.fusion = false});  // it is fused already
}

void RangeFinder::add(const Tensors& inputs) {
  if (!run_ || specsOf(inputs) != specs_) prepareFor(inputs);
  const Tensors results = (*run_)(inputs);
  for (const auto& [operand, number] : probes_) {
    operands_[operand].add(results[number].values<const float>());
  }
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].add(results[i].values<const float>());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i].add(inputs[i].converted(DType::Float32).values<const float>());
  }
}

void RangeFinder::fill(Int8Scheme& scheme, const CalibrationRequest& request) const {
  scheme.ranges.clear();
  for (const auto& [operand, histogram] : operands_) {
    scheme.ranges[operand] = histogram.range(request.method, request.percentile);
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
