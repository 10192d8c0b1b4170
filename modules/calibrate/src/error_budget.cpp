// Measures what each layer's rounding does to the outputs, and keeps the worst in float.
#include "error_budget.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "measured_part.hpp"

namespace saker::calibration {
namespace {

class Deviation {
 public:
  // Where an output's size depends on data, what one of the two lacks counts as 0.
  void add(const HostTensor& expected, const HostTensor& found) {
    const std::span wanted = expected.values<const float>();
    const std::span given = found.values<const float>();
    for (size_t i = 0; i < std::max(wanted.size(), given.size()); ++i) {
      const double reference = i < wanted.size() ? wanted[i] : 0;
      if (!std::isfinite(reference)) continue;
      const double difference = (i < given.size() ? given[i] : 0) - reference;
      signal_ += reference * reference;
      noise_ += std::isfinite(difference) ? difference * difference : reference * reference;
    }
  }

  double relative() const {
    return noise_ == 0 ? 0 : std::sqrt(noise_ / (signal_ > 0 ? signal_ : noise_));
  }

 private:
  double signal_ = 0;
  double noise_ = 0;
};

class ErrorMeter {
 public:
  ErrorMeter(const Graph& graph, const std::vector<Tensors>& samples, Precision precision)
      : graph_(graph), samples_(samples), precision_(precision) {
    CpuRun run(graph, {});
    for (const Tensors& sample : samples) {
      for (HostTensor& output : expected_.emplace_back(run(sample))) {
        output =
            HostTensor::fromBytes(output.type(), output.shape(), output.data(), output.bytes());
      }
    }
  }

  struct Reading {
    double error = 0;
    std::set<LayerId> int8Layers;
  };

  Reading operator()(const Int8Scheme& scheme) const {
    CpuRun run(graph_,
               {.precision = precision_, .int8 = std::make_shared<const Int8Scheme>(scheme)});
    std::vector<Deviation> deviations(graph_.outputs.size());
    for (size_t sample = 0; sample < samples_.size(); ++sample) {
      const Tensors found = run(samples_[sample]);
      for (size_t i = 0; i < found.size(); ++i) deviations[i].add(expected_[sample][i], found[i]);
    }
    Reading reading;
    for (const Deviation& each : deviations)
      reading.error = std::max(reading.error, each.relative());
    for (const Step& step : run.plan().steps) {
      if (!step.op.is<ops::QuantizedConv>()) continue;
      if (!step.layers.empty() && scheme.ranges.contains({step.layers[0]})) {
        reading.int8Layers.insert(step.layers[0]);
      }
    }
    return reading;
  }

 private:
  const Graph& graph_;
  const std::vector<Tensors>& samples_;
  Precision precision_;
  std::vector<Tensors> expected_;
};

Int8Scheme withOnly(LayerId layer, Int8Scheme scheme) {
  scheme.pinned = {{layer, true}};
  for (const auto& [operand, range] : scheme.ranges) scheme.keptFloat.insert(operand.layer);
  return scheme;
}

void tell(const CalibrationRequest& request, CalibrationStage stage, size_t done, size_t total) {
  if (request.progress) {
    request.progress(stage, static_cast<int64_t>(done), static_cast<int64_t>(total));
  }
}

// Bisects for the fewest of the most harmful layers. The error need not fall with every one, so
// what counts is that of a scheme which was measured.
void meetBudget(Calibration& result, double budget, const ErrorMeter& measure,
                const CalibrationRequest& request) {
  const auto keeping = [&](size_t count) {
    Int8Scheme scheme = result.scheme;
    for (size_t i = 0; i < count; ++i) scheme.keptFloat.insert(result.layers[i].layer);
    return scheme;
  };
  size_t tooFew = 0;
  size_t enough = result.layers.size();
  ErrorMeter::Reading best = measure(keeping(enough));
  require(best.error <= budget, "the error budget of ", budget, " cannot be met: with all but the ",
          best.int8Layers.size(), " layers that are pinned to INT8 in float, the error is ",
          best.error);
  const size_t mostTrials = std::bit_width(enough);
  for (size_t trial = 0; enough - tooFew > 1; ++trial) {
    tell(request, CalibrationStage::Budget, trial, mostTrials);
    const size_t middle = (tooFew + enough) / 2;
    ErrorMeter::Reading reading = measure(keeping(middle));
    if (reading.error <= budget) {
      enough = middle;
      best = std::move(reading);
    } else {
      tooFew = middle;
    }
  }
  tell(request, CalibrationStage::Budget, mostTrials, mostTrials);
  result.scheme = keeping(enough);
  result.error = best.error;
  for (LayerHarm& harm : result.layers) harm.isInt8 = best.int8Layers.contains(harm.layer);
}

}  // namespace

void measureLayers(Calibration& result, const Graph& graph, const std::vector<Tensors>& samples,
                   const CalibrationRequest& request) {
  const MeasuredPart part = measuredPartOf(graph);
  // A budget cannot answer for a layer whose error is not seen.
  for (const LayerId layer : part.layersBeyond) {
    if (request.budget) result.scheme.keptFloat.insert(layer);
  }
  const ErrorMeter measure(part.graph, samples, request.precision);
  const ErrorMeter::Reading all = measure(result.scheme);
  result.error = result.errorOfAll = all.error;
  double squares = 0;
  for (const LayerId layer : all.int8Layers) {
    const double error = measure(withOnly(layer, result.scheme)).error;
    result.layers.push_back({layer, error});
    squares += error * error;
    tell(request, CalibrationStage::Layers, result.layers.size(), all.int8Layers.size());
  }
  for (LayerHarm& harm : result.layers) {
    harm.share = squares > 0 ? harm.error * harm.error / squares : 0;
  }
  std::ranges::stable_sort(result.layers, std::greater(), &LayerHarm::error);
  if (request.budget && all.error > *request.budget) {
    meetBudget(result, *request.budget, measure, request);
  }
}

}  // namespace saker::calibration
