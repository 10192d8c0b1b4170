// What calibration for INT8 and FP8 takes and reports.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "saker/types.hpp"

namespace saker {

/// How a tensor's range is chosen. Values beyond it saturate, or in FP8 beyond twice that. FP8 is
/// no finer in a narrower range, so there Entropy and SquaredError keep all that was seen.
enum class CalibrationMethod {
  MinMax,        ///< nothing that was seen saturates
  Percentile,    ///< of the magnitudes that are not 0
  Entropy,       ///< the least Kullback-Leibler divergence
  SquaredError,  ///< the least squared error from rounding and saturating together
};

enum class CalibrationStage {
  Ranges,  ///< counts samples
  Layers,  ///< counts the layers whose error is measured
  Budget,  ///< counts trials
};

/// An error is the root mean square of an output's deviation from float32, over that of the output
/// itself, for the output where this is largest. It is measured on samples that are set aside.
struct CalibrationOptions {
  CalibrationMethod method = CalibrationMethod::SquaredError;
  double percentile = 99.99;
  /// False gives all of a layer's weights one scale.
  bool perChannel = true;
  /// Fills in the report's errors, at the cost of running the model once for each layer.
  bool measureLayers = false;
  /// The most harmful layers stay in float until the error is at most this. Implies measureLayers.
  std::optional<double> errorBudget;
  /// Every fourth sample from the second on is set aside, and held in memory, up to this many.
  int maxSamplesSetAside = 8;
  /// `total` is 0 where it is not known. Without one, the log gets this at the level INFO.
  std::function<void(CalibrationStage stage, int64_t done, int64_t total)> progress;
  /// Precision::Int8 or Precision::Fp8.
  Precision precision = Precision::Int8;
};

struct LayerError {
  std::string layer;
  double error = 0;  ///< with this layer alone in 8 bits
  double share = 0;  ///< of the sum of all layers' squared errors
  bool int8 = true;  ///< false if it stays in float for the budget
};

struct CalibrationReport {
  int64_t samples = 0;  ///< that the ranges come from
  // The rest is filled in if layers were measured.
  int64_t samplesSetAside = 0;
  double errorWithoutBudget = 0;
  double error = 0;
  std::vector<LayerError> layers;  ///< the most harmful first
};

}  // namespace saker
