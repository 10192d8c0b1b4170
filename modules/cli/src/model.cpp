// A Net set up as the command line says.
#include "model.hpp"

#include <algorithm>

#include <cstdio>

#include "output_folder.hpp"
#include "runtime/cuda_loader.hpp"
#include "saker/dnn/read.hpp"

namespace saker::cli {
namespace {

using dnn::detail::Access;

std::shared_ptr<Backend> findGpu(const Arguments& arguments) {
  const bool isRequired = arguments.backend == "cuda";
  const bool onlyPlans = arguments.command == Command::Inspect && arguments.inputs.empty();
  if (arguments.backend == "cpu" || (isRequired && onlyPlans)) return nullptr;
  std::string whyNot;
  auto gpu = loadCudaBackendIfAny({arguments.deviceIndex, arguments.cacheDir}, whyNot);
  if (gpu) return gpu;
  require(
      !isRequired || arguments.command == Command::Build || arguments.command == Command::Inspect,
      "--backend cuda needs a GPU: ", whyNot);
  logInfo(text("there is no GPU to use: ", whyNot));
  return nullptr;
}

}  // namespace

Model::Model(const Arguments& arguments)
    : net_(dnn::readNet(arguments.model, arguments.config)),
      network_(Access::networkOf(net_)),
      outputNames_(arguments.outputs.empty() ? network_.declaredOutputs() : arguments.outputs),
      sources_(findInputs(arguments, network_)),
      inputs_(sources_.size()) {
  configure(arguments);
  errorReport_ = setUpInt8(net_, arguments, sources_);
}

void Model::configure(const Arguments& arguments) {
  gpu_ = findGpu(arguments);
  // An engine file keeps the precision for a GPU that may not be here.
  if (gpu_ || arguments.backend == "cuda" || arguments.command == Command::Build) {
    net_.setPreferableBackend(dnn::DNN_BACKEND_CUDA);
    if (!arguments.precision.empty()) {
      net_.setPreferableTarget(arguments.precision == "fp16" ? dnn::DNN_TARGET_CUDA_FP16
                                                             : dnn::DNN_TARGET_CUDA);
      net_.enableTF32(arguments.precision == "tf32");
    }
    if (arguments.io == "device") io_ = Device::Cuda;
  } else if (arguments.precision == "tf32" || arguments.precision == "fp16") {
    logWarning(text("--precision ", arguments.precision, " is for the GPU; the CPU runs in fp32"));
  }
  net_.enableFusion(!arguments.noFusion);
  net_.enableFallback(!arguments.noFallback);
  for (const std::string& layer : arguments.forcedToCpu) net_.forceLayerToCpu(layer);
  net_.setMinSegmentSize(arguments.minSegmentSize);
  net_.setCacheDir(arguments.cacheDir);
  net_.setDevice(arguments.deviceIndex);
  if (arguments.workspaceMiB) {
    net_.setWorkspaceLimit(static_cast<size_t>(*arguments.workspaceMiB * (1 << 20)));
  }
  for (const auto& [name, range] : findRanges(arguments, network_)) {
    net_.setShapeRange(range.min, range.optimal, range.max, name);
  }
  net_.setTuningCallback(
      [](double share) { std::fprintf(stderr, "saker: tuning, %.0f%% done\n", share * 100); });
}

DeviceFacts Model::facts(Device device) {
  const EngineSetup& setup = network_.engine().setup();
  return device == Device::Cuda ? setup.gpu->facts(precision()) : setup.cpu->facts(Precision::Fp32);
}

Plan Model::plan() const {
  PlanKey key{.outputs = outputNames_};
  for (const std::optional<InputSource>& source : sources_) {
    key.inputs.push_back(source ? std::optional(source->form) : std::nullopt);
  }
  return network_.planWithoutDevice(key);
}

bool Model::canTune() const {
  return gpu_ && std::ranges::all_of(sources_, [](const auto& each) { return each.has_value(); });
}

void Model::setInputs(Values which) {
  ContextImpl& context = network_.context();
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (!sources_[i]) continue;
    const HostTensor given = valuesOf(*sources_[i], static_cast<uint32_t>(i));
    if (!inputs_[i].memory) {
      inputs_[i] = context.allocate(given.type(), given.shape(), io_);
      network_.shareInput(i, inputs_[i]);
    }
    context.copy(Array::of(which == Values::Given ? given : otherValues(given)), inputs_[i]);
  }
}

void Model::writeOutputs(const std::string& folder) const {
  std::vector<HostTensor> onHost;
  for (const dnn::Tensor& each : outputs_) {
    const Array& output = Access::arrayOf(each);
    const HostTensor& values = onHost.emplace_back(output.type, output.shape);
    if (values.count() > 0) network_.context().copy(output, Array::of(values));
  }
  writeOutputFolder(folder, onHost, [&](const std::string& file) { refuseAsOutput(file); });
}

void Model::refuseAsOutput(const std::string& file) const {
  Access::filesOf(net_).files.refuseAsOutput(file);
  dataRead_.files().refuseAsOutput(file);
}

void Model::save(const std::string& file) {
  dataRead_.files().refuseAsOutput(file);
  net_.save(file);
}

}  // namespace saker::cli
