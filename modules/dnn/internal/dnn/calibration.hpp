// Calibration from samples in their exact types, as the `saker` program has them.
#pragma once

#include "calibrate/calibrate.hpp"
#include "saker/dnn/int8.hpp"

namespace saker::dnn::detail {

// Samples may also have the shapes of `allowed`.
CalibrationReport calibrateFrom(Net& net, const NextSample& next, const CalibrationOptions& options,
                                const std::map<std::string, ShapeRange>& allowed = {});

}  // namespace saker::dnn::detail
