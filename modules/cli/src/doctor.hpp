// `saker doctor`: what this machine has for Saker, and what it lacks.
#pragma once

#include <string>

namespace saker::cli {

struct Diagnosis {
  std::string report;
  bool isSound = true;  // the CPU works, and so does the GPU if there is one
};

Diagnosis diagnose();

}  // namespace saker::cli
