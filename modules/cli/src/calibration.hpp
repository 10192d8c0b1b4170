// --calibrate and the options around it.
#pragma once

#include "inputs.hpp"
#include "saker/dnn/int8.hpp"

namespace saker::cli {

// Pins layers, calibrates if there are samples, and turns INT8 on or off. Progress goes to standard
// error. Gives the report if the layers' errors were measured.
std::optional<dnn::CalibrationReport> setUpInt8(
    dnn::Net& net, const Arguments& arguments,
    const std::vector<std::optional<InputSource>>& sources);

}  // namespace saker::cli
