// Measures what each layer's rounding does to the outputs, and keeps the worst in float.
#pragma once

#include "cpu_run.hpp"

namespace saker::calibration {

// Fills in the errors of a calibration whose scheme has its ranges, and meets the request's budget.
void measureLayers(Calibration& result, const Graph& graph, const std::vector<Tensors>& samples,
                   const CalibrationRequest& request);

}  // namespace saker::calibration
