// Finds a model's 8-bit scales from sample inputs, and the layers to keep in float. All on the CPU.
#pragma once

#include <functional>

#include "calibrate/histogram.hpp"
#include "saker/calibration.hpp"

namespace saker {

struct CalibrationSample {
  std::string name;                // for errors
  std::vector<HostTensor> inputs;  // in the graph's order, of any number type
};
// Gives each sample once, then nothing.
using NextSample = std::function<std::optional<CalibrationSample>()>;

struct CalibrationRequest {
  RangeMethod method = RangeMethod::SquaredError;
  double percentile = 99.99;
  bool perChannel = true;
  bool measuresLayers = false;  // also true with a budget
  std::optional<double> budget;
  int64_t mostSetAside = 8;
  // `total` is 0 where it is not known.
  std::function<void(CalibrationStage stage, int64_t done, int64_t total)> progress;
  Precision precision = Precision::Int8;
};

// An error is the root mean square of an output's deviation from float32 over that of the output,
// for the output where this is largest.
struct LayerHarm {
  LayerId layer = 0;
  double error = 0;  // with this layer alone in 8 bits
  double share = 0;  // of the sum of all layers' squared errors
  bool isInt8 = true;
};

struct Calibration {
  Int8Scheme scheme;
  int64_t samples = 0;  // that the ranges come from
  // The rest is there if the layers were measured.
  int64_t samplesSetAside = 0;
  double errorOfAll = 0;          // before any layer was kept in float for the budget
  double error = 0;               // of `scheme`
  std::vector<LayerHarm> layers;  // the most harmful first
};

// The options give the pinned layers, and the shapes that are allowed beside the declared ones.
Calibration calibrateGraph(const Graph& graph, const CompileOptions& options,
                           const NextSample& next, const CalibrationRequest& request);

}  // namespace saker
