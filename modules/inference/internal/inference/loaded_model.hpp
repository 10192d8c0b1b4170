// A model as it was read, and what it takes to compile, calibrate and save it under some options.
#pragma once

#include "calibrate/calibrate.hpp"
#include "import/files_read.hpp"
#include "runtime/tuning_record.hpp"
#include "saker/options.hpp"

namespace saker {

using Names = std::vector<std::string>;

// Copies share the weights and the tuning results.
struct LoadedModel {
  // Gives each declared output that no layer is named after a layer of its own.
  explicit LoadedModel(Graph imported);
  void setGraph(std::shared_ptr<const Graph> other);

  size_t inputIndex(std::string_view name) const;
  // The layer that bears a declared output's name often computes nothing, and then stands for the
  // first one that has its value.
  const std::string& computingLayer(const std::string& name) const;

  std::shared_ptr<const Graph> graph;
  Names outputNames;  // the declared ones
  std::map<std::string, std::string> metadata;
  std::shared_ptr<const Int8Scheme> scales;  // may be null
  // What tuning has found under any options, and what it consults first.
  std::shared_ptr<TuningRecord> tuning = std::make_shared<TuningRecord>();

  // The defaults that Options override.
  Precision precision = Precision::Fp32;
  std::map<std::string, Options::ShapeRange> shapeRanges;

  InputFiles files;
  bool isEngineFile = false;  // which holds all that this does, so saving over it loses nothing
};

// `format` is "saker" or a framework's name. For files it may be empty, and they then tell it.
LoadedModel readModelFiles(const std::string& model, const std::string& config,
                           const std::string& format);
LoadedModel readModelBytes(const std::string& format, std::string_view model,
                           std::string_view config);
void saveModel(const LoadedModel& model, const Options& options, const std::string& path);
std::string encodeModel(const LoadedModel& model, const Options& options);

// Fails on options that are out of range, or that name what the model lacks.
CompileOptions compileOptionsFor(const LoadedModel& model, const Options& options);

// Gives the model its scales, or fails and leaves it alone.
CalibrationReport calibrateModel(LoadedModel& model, const Options& options, const NextSample& next,
                                 const CalibrationOptions& calibration);

std::vector<Port> publicPorts(const std::vector<GraphPort>& ports);
// The declared shape, with 1 for an open batch size; absent if anything else is open.
std::optional<Shape> defaultShape(const GraphPort& input);
// Fails unless the input takes a tensor of that type.
void checkInputType(const GraphPort& input, DType type);

}  // namespace saker
