// Checks the samples, and deals them out between the ranges and the measuring of errors.
#include "calibrate/calibrate.hpp"

#include <algorithm>
#include <cmath>

#include "core/exact_conversion.hpp"
#include "error_budget.hpp"
#include "range_finder.hpp"

namespace saker {
namespace {

// One sample in this many is set aside, from the second on.
constexpr int64_t kSetAsideEvery = 4;

void checkRequest(const CalibrationRequest& request) {
  require(isQuantized(request.precision), "expected to calibrate for int8 or fp8, found ",
          nameOf(request.precision));
  require(request.percentile > 0 && request.percentile <= 100,
          "expected a percentile above 0 and up to 100, found ", request.percentile);
  require(request.budget.value_or(1) > 0, "expected an error budget above 0, found ",
          request.budget.value_or(0));
  require(request.mostSetAside >= 1, "expected to set at least 1 sample aside, found ",
          request.mostSetAside);
}

// A sample may have any batch size.
void checkSampleShape(const Shape& shape, const GraphPort& port, const CompileOptions& options) {
  const auto liesWithin = [&](const Shape& least, const Shape& most) {
    bool fits = shape.size() == least.size() && elementCount(shape) > 0;
    for (size_t axis = 1; fits && axis < shape.size(); ++axis) {
      fits = least[axis] == kUnknown || (least[axis] <= shape[axis] && shape[axis] <= most[axis]);
    }
    return fits;
  };
  const std::optional<Shape>& declared = port.declaredShape;
  if (!declared || liesWithin(*declared, *declared)) return;
  const auto range = options.shapeRanges.find(port.name);
  require(range != options.shapeRanges.end() && liesWithin(range->second.min, range->second.max),
          "input '", port.name, "' has the shape ", shape, ", expected ", *declared,
          " with any batch size");
}

void checkFinite(const HostTensor& input, const GraphPort& port) {
  if (!isFloat(input.type())) return;
  const HostTensor floats = input.converted(DType::Float32);
  const std::span values = floats.values<const float>();
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad == values.end()) return;
  fail("input '", port.name, "' has ", std::isnan(*bad) ? "NaN" : "an infinity", " at element ",
       bad - values.begin(), ", expected finite numbers");
}

calibration::Tensors checkedInputs(const CalibrationSample& sample, const Graph& graph,
                                   const CompileOptions& options) {
  require(sample.inputs.size() == graph.inputs.size(), "the model has ", graph.inputs.size(),
          " inputs, found ", sample.inputs.size());
  calibration::Tensors inputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const GraphPort& port = graph.inputs[i];
    checkSampleShape(sample.inputs[i].shape(), port, options);
    checkFinite(sample.inputs[i], port);
    inputs.push_back(withContext(
        [&] { return text("input '", port.name, "'"); },
        [&] { return convertedExactly(sample.inputs[i], computedAs(port.storedType)); }));
  }
  return inputs;
}

}  // namespace

Calibration calibrateGraph(const Graph& graph, const CompileOptions& options,
                           const NextSample& next, const CalibrationRequest& request) {
  checkRequest(request);
  require(!graph.outputs.empty(), "a model that declares no output cannot be calibrated");
  const bool measures = request.measuresLayers || request.budget;
  Calibration result{.scheme = {.perChannel = request.perChannel}};
  if (options.int8) result.scheme.pinned = options.int8->pinned;

  std::vector<calibration::Tensors> setAside;
  {
    calibration::RangeFinder finder(graph);
    int64_t seen = 0;
    while (const std::optional<CalibrationSample> sample = next()) {
      withContext([&] { return text("calibration sample ", sample->name); },
                  [&] {
                    calibration::Tensors inputs = checkedInputs(*sample, graph, options);
                    if (measures && seen % kSetAsideEvery == 1 &&
                        std::ssize(setAside) < request.mostSetAside) {
                      setAside.push_back(std::move(inputs));
                    } else {
                      finder.add(inputs);
                      ++result.samples;
                    }
                  });
      ++seen;
      if (request.progress) request.progress(CalibrationStage::Ranges, seen, 0);
    }
    require(seen > 0, "calibration needs at least one sample, found none");
    finder.fill(result.scheme, request);
    require(std::ranges::any_of(result.scheme.inputRanges,
                                [](const ValueRange& range) { return range.low != range.high; }),
            "the calibration samples hold only zeros, expected inputs that resemble the real ones");
  }
  if (!measures) return result;
  require(!setAside.empty(),
          "measuring errors needs at least 2 samples, as some are set aside for it; found 1");
  result.samplesSetAside = std::ssize(setAside);
  calibration::measureLayers(result, graph, setAside, request);
  return result;
}

}  // namespace saker
