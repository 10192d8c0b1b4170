// --calibrate and the options around it.
#pragma once

#include "inputs.hpp"

namespace saker::cli {

struct Calibrated {
  Engine engine;
  CalibrationReport report;
  Names samples;  // the files
};

// Samples may also have the shapes of `sources`. Progress goes to standard error.
Calibrated calibrateFromFolder(const Engine& engine, const Arguments& arguments,
                               const InputSources& sources);

}  // namespace saker::cli
