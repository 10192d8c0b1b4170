// The figures of `bench` and `profile`.
#pragma once

#include "model.hpp"

namespace saker::cli {

// Where the figures were taken.
struct Conditions {
  Device device = Device::Cpu;
  Precision precision = Precision::Fp32;
  std::string deviceName;
};

struct Benchmark {
  Conditions conditions;
  std::string io;
  size_t forwards = 0;
  double medianMs = 0;
  double p99Ms = 0;
  double minMs = 0;
  double firstForwardMs = 0;
  size_t deviceBytes = 0;
};
Benchmark benchmark(Model& model, const Arguments& arguments);

struct Profile {
  Conditions conditions;
  std::vector<ProfileRow> rows;
  double totalMs = 0;  // without the rows that run beside others
  double floorMs = 0;
};
Profile profile(Model& model);

}  // namespace saker::cli
