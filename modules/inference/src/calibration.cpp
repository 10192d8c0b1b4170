// Calibration, in the terms of the public API.
#include <array>

#include "inference/loaded_model.hpp"

namespace saker {
namespace {

static_assert(static_cast<int>(CalibrationMethod::SquaredError) ==
              static_cast<int>(RangeMethod::SquaredError));

void logCalibration(CalibrationStage stage, int64_t done, int64_t /*total*/) {
  constexpr std::array kCounted{"samples", "layers", "trials"};
  logInfo(text("calibrating: ", done, " ", kCounted[static_cast<size_t>(stage)], " done"));
}

}  // namespace

CalibrationReport calibrateModel(LoadedModel& model, const Options& options, const NextSample& next,
                                 const CalibrationOptions& calibration) {
  const CalibrationRequest request{
      .method = static_cast<RangeMethod>(calibration.method),
      .percentile = calibration.percentile,
      .perChannel = calibration.perChannel,
      .measuresLayers = calibration.measureLayers,
      .budget = calibration.errorBudget,
      .mostSetAside = calibration.maxSamplesSetAside,
      .progress = calibration.progress ? calibration.progress : logCalibration,
      .precision = calibration.precision};
  Calibration found =
      calibrateGraph(*model.graph, compileOptionsFor(model, options), next, request);
  CalibrationReport report{found.samples, found.samplesSetAside, found.errorOfAll, found.error};
  for (const LayerHarm& harm : found.layers) {
    const std::string& name = model.graph->layers[harm.layer].name;
    report.layers.push_back({name, harm.error, harm.share, harm.isInt8});
  }
  model.scales = std::make_shared<const Int8Scheme>(std::move(found.scheme));
  return report;
}

}  // namespace saker
