// An engine set up as the command line says, with its inputs and outputs.
#pragma once

#include "inputs.hpp"

namespace saker::cli {

// With the options of the command line, and not calibrated.
Engine openModel(const Arguments& arguments);

class Model {
 public:
  explicit Model(const Arguments& arguments);

  const Engine& engine() const { return engine_; }
  // Made on first use.
  ExecutionContext& context();
  const Names& outputNames() const { return run_.outputs; }
  // The one for a GPU, which the CPU may lack.
  Precision precision() const { return engine_.options().precision.value(); }
  // Whether inputs and outputs lie there, which needs the engine to run there too.
  bool keepsIoOnGpu() const { return run_.outputDevice == Device::Cuda; }

  // There if the layers' errors were measured.
  const std::optional<CalibrationReport>& errorReport() const { return errorReport_; }

  // For the device that was asked for, whether it is there or not.
  PlanInfo plan() const;
  // Whether there is a GPU, and a shape for every input.
  bool canTune() const;

  enum class Values { Given, WarmUp };
  // Each input stays at its address from the first call on.
  void setInputs(Values which);
  // One call of the public API, which returns when the outputs are ready.
  void forward() { context().run(inputs_, outputs_, run_); }
  const std::vector<Tensor>& outputs() const { return outputs_; }
  void writeOutputs(const std::string& folder) const;
  // Fails if the file is one of the model's, an input or a calibration sample.
  void refuseAsOutput(const std::string& file) const;
  void save(const std::string& file) const;

 private:
  Engine engine_;
  std::optional<ExecutionContext> context_;
  Device plannedDevice_;
  InputSources sources_;
  Names dataFiles_;  // inputs and samples
  std::optional<CalibrationReport> errorReport_;
  RunOptions run_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace saker::cli
