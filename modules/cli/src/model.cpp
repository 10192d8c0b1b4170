// An engine set up as the command line says, with its inputs and outputs.
#include "model.hpp"

#include <algorithm>
#include <cmath>

#include "calibration.hpp"
#include "notation/notation.hpp"
#include "output_folder.hpp"

namespace saker::cli {
namespace {

// `build` and `inspect` can do their work for a GPU that is not here.
std::optional<Device> deviceFor(const Arguments& arguments) {
  if (arguments.backend.empty()) return std::nullopt;
  const bool inspects = arguments.command == Command::Inspect;
  if (arguments.backend == "cpu" || (inspects && arguments.inputs.empty())) return Device::Cpu;
  if (inspects || arguments.command == Command::Build) return std::nullopt;
  return Device::Cuda;
}

void refuseAny(const Names& inputs, const std::string& output) {
  for (const std::string& input : inputs) {
    std::error_code ignored;
    require(!std::filesystem::equivalent(output, input, ignored), "cannot write '", output,
            "': it is the input '", input, "', which would be lost");
  }
}

}  // namespace

Engine openModel(const Arguments& arguments) {
  // Options name the model's inputs, so it is first read without them.
  const Engine model(arguments.model, arguments.config, {.device = Device::Cpu});
  Options options{
      .device = deviceFor(arguments),
      .deviceIndex = arguments.deviceIndex,
      .shapeRanges = findRanges(arguments, model),
      .fusion = !arguments.noFusion,
      .allowFallback = !arguments.noFallback,
      .layersOnCpu = {arguments.forcedToCpu.begin(), arguments.forcedToCpu.end()},
      .minSegmentSize = arguments.minSegmentSize,
      .cacheDir = arguments.cacheDir,
      .tuningProgress = [](double share) { tell("tuning, ", std::lround(share * 100), "% done"); }};
  // INT8 and FP8 have to wait for their scales.
  if (arguments.calibrationFolder.empty() && !arguments.precision.empty()) {
    options.precision = notation::parsePrecision(arguments.precision);
  }
  if (arguments.workspaceMiB) {
    options.workspaceLimit = static_cast<size_t>(*arguments.workspaceMiB * (1 << 20));
  }
  for (const std::string& layer : arguments.pinnedToFloat) {
    options.layerPrecisions[layer] = LayerPrecision::Float;
  }
  for (const std::string& layer : arguments.pinnedToInt8) {
    options.layerPrecisions[layer] = LayerPrecision::Int8;
  }
  return model.withOptions(options);
}

Model::Model(const Arguments& arguments)
    : engine_(openModel(arguments)),
      plannedDevice_(arguments.backend == "cuda" ? Device::Cuda : engine_.device()),
      sources_(findInputs(arguments, engine_)),
      run_{arguments.outputs, arguments.io == "device" ? engine_.device() : Device::Cpu},
      inputs_(sources_.size()) {
  if (run_.outputs.empty()) {
    for (const Port& output : engine_.outputs()) run_.outputs.push_back(output.name);
  }
  for (const std::optional<InputSource>& source : sources_) {
    if (source && !source->file.empty()) dataFiles_.push_back(source->file);
  }
  if (plannedDevice_ == Device::Cpu && arguments.command != Command::Build &&
      (arguments.precision == "tf32" || arguments.precision == "fp16" ||
       arguments.precision == "bf16")) {
    tell("--precision ", arguments.precision, " is for the GPU; the CPU runs in fp32");
  }
  if (arguments.calibrationFolder.empty()) return;

  const Calibrated calibrated = calibrateFromFolder(engine_, arguments, sources_);
  Options options = engine_.options();
  options.precision = calibrated.engine.options().precision;
  engine_ = calibrated.engine.withOptions(options);
  dataFiles_.insert(dataFiles_.end(), calibrated.samples.begin(), calibrated.samples.end());
  if (calibrated.report.samplesSetAside > 0) errorReport_ = calibrated.report;
}

ExecutionContext& Model::context() { return context_ ? *context_ : context_.emplace(engine_); }

PlanInfo Model::plan() const {
  std::vector<Port> forms;
  for (const std::optional<InputSource>& source : sources_) {
    if (source) forms.push_back(source->form);
  }
  return engine_.plan(forms, run_.outputs, plannedDevice_);
}

bool Model::canTune() const {
  return engine_.device() == Device::Cuda &&
         std::ranges::all_of(sources_, [](const auto& each) { return each.has_value(); });
}

void Model::setInputs(Values which) {
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (!sources_[i]) continue;
    const Tensor given = valuesOf(*sources_[i], static_cast<uint32_t>(i));
    if (inputs_[i].data() == nullptr) {
      inputs_[i] = context().allocate(given.type(), given.shape(), run_.outputDevice.value());
    }
    (which == Values::Given ? given : otherValues(given)).copyTo(inputs_[i]);
  }
}

void Model::writeOutputs(const std::string& folder) const {
  writeOutputFolder(folder, outputs_, [&](const std::string& file) { refuseAsOutput(file); });
}

void Model::refuseAsOutput(const std::string& file) const {
  refuseAny(engine_.sourceFiles(), file);
  refuseAny(dataFiles_, file);
}

void Model::save(const std::string& file) const {
  refuseAny(dataFiles_, file);
  engine_.save(file);
}

}  // namespace saker::cli
