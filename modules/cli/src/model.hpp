// A Net set up as the command line says.
#pragma once

#include "calibration.hpp"
#include "dnn/access.hpp"

namespace saker::cli {

class Model {
 public:
  explicit Model(const Arguments& arguments);

  Network& network() { return network_; }
  const Names& outputNames() const { return outputNames_; }
  Device device() const { return network_.settings().device; }
  Precision precision() const { return network_.settings().options.precision; }
  // Whether inputs and outputs lie there, which needs the network to run there too.
  bool keepsIoOnGpu() const { return io_ == Device::Cuda; }
  DeviceFacts facts(Device device);

  const std::optional<dnn::CalibrationReport>& errorReport() const { return errorReport_; }

  Plan plan() const;
  // Whether there is a GPU, and a shape for every input.
  bool canTune() const;

  enum class Values { Given, WarmUp };
  // Each input stays at its address from the first call on.
  void setInputs(Values which);
  // One call of the public API, which returns when the outputs are ready.
  void forward() { net_.forward(outputs_, outputNames_, io_); }
  const std::vector<dnn::Tensor>& outputs() const { return outputs_; }
  void writeOutputs(const std::string& folder) const;
  // Fails if the file is one of the model's, an input or a calibration sample.
  void refuseAsOutput(const std::string& file) const;
  void save(const std::string& file);

 private:
  void configure(const Arguments& arguments);

  FilesRead dataRead_;  // inputs and samples; the net keeps its own files
  dnn::Net net_;
  Network& network_;
  std::shared_ptr<Backend> gpu_;  // held so that the Net gets the one that was probed
  Device io_ = Device::Cpu;
  Names outputNames_;
  std::vector<std::optional<InputSource>> sources_;
  std::optional<dnn::CalibrationReport> errorReport_;
  std::vector<Array> inputs_;
  std::vector<dnn::Tensor> outputs_;
};

}  // namespace saker::cli
