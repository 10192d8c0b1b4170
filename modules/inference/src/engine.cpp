// The public engine.
#include "core/default_log.hpp"
#include "inference/context_state.hpp"
#include "inference/descriptions.hpp"
#include "runtime/cuda_loader.hpp"

namespace saker {
namespace {

std::shared_ptr<Backend> gpuFor(const Options& options) {
  require(options.deviceIndex >= 0, "a GPU's index cannot be ", options.deviceIndex);
  if (options.device == Device::Cpu) return nullptr;
  std::string whyNot;
  auto gpu = loadCudaBackendIfAny({options.deviceIndex, options.cacheDir}, whyNot);
  if (gpu) return gpu;
  require(!options.device, "a GPU was asked for, but CUDA is unavailable: ", whyNot);
  logInfo(text("running on the CPU, as there is no GPU to use: ", whyNot));
  return nullptr;
}

// `read` gives the model.
template <class Read>
std::shared_ptr<EngineState> openEngine(const Options& options, const Read& read) {
  const LogScope log(options.log);
  LoadedModel model = read();
  auto engine = std::make_shared<EngineState>(std::move(model), options, gpuFor(options));
  checkInt8Scales(*engine->model.graph, engine->impl->setup().options);
  return engine;
}

PlanKey keyFor(const EngineState& engine, const std::vector<Port>& inputs, const Names& outputs) {
  PlanKey key{.outputs = outputs.empty() ? engine.model.outputNames : outputs};
  key.inputs.resize(engine.inputs.size());
  for (const auto& [name, type, shape] : inputs) {
    std::optional<InputSpec>& input = key.inputs[engine.model.inputIndex(name)];
    require(!input, "input '", name, "' is given twice");
    input = {type, shape};
  }
  for (size_t i = 0; i < key.inputs.size(); ++i) {
    if (!key.inputs[i]) key.inputs[i] = engine.defaultInput(i);
  }
  return key;
}

template <class Inputs>
std::vector<Tensor> runBorrowing(EngineState& engine, const Inputs& inputs,
                                 const RunOptions& options) {
  const EngineState::Call call(engine);
  const auto context = engine.borrowContext();
  std::vector<Tensor> outputs;
  context->run(context->bind(inputs), options.outputs, options.outputDevice, outputs,
               options.stream);
  return outputs;
}

}  // namespace

EngineState& internal::Access::stateOf(const Engine& engine) { return *engine.state_; }

void setLogCallback(LogCallback callback) { setDefaultLog(std::move(callback)); }

Engine::Engine(std::shared_ptr<EngineState> state) : state_(std::move(state)) {}

Engine::Engine(const std::string& model, const Options& options) : Engine(model, "", options) {}

Engine::Engine(const std::string& model, const std::string& config, const Options& options)
    : state_(openEngine(options, [&] { return readModelFiles(model, config, ""); })) {}

Engine Engine::fromMemory(const std::string& format, std::string_view model,
                          const Options& options) {
  return fromMemory(format, model, "", options);
}

Engine Engine::fromMemory(const std::string& format, std::string_view model,
                          std::string_view config, const Options& options) {
  return Engine(openEngine(options, [&] { return readModelBytes(format, model, config); }));
}

Engine::~Engine() = default;

Engine Engine::withOptions(const Options& options) const {
  const EngineState::Call call(*state_);
  return Engine(openEngine(options, [&] { return state_->model; }));
}

const std::vector<Port>& Engine::inputs() const { return state_->inputs; }
const std::vector<Port>& Engine::outputs() const { return state_->outputs; }
size_t Engine::inputIndex(const std::string& name) const { return state_->model.inputIndex(name); }

std::optional<std::vector<int64_t>> Engine::defaultShape(const std::string& input) const {
  const std::optional<InputSpec> spec = state_->defaultInput(inputIndex(input));
  return spec ? std::optional(spec->shape) : std::nullopt;
}

const std::map<std::string, std::string>& Engine::metadata() const {
  return state_->model.metadata;
}

std::vector<std::string> Engine::sourceFiles() const {
  const std::set<std::string>& paths = state_->model.files.paths();
  return {paths.begin(), paths.end()};
}

const Options& Engine::options() const { return state_->options; }
Device Engine::device() const { return state_->device; }
Precision Engine::precision() const { return state_->impl->setup().options.precision; }

DeviceInfo Engine::deviceInfo() const {
  const EngineState::Call call(*state_);
  const EngineSetup& setup = state_->impl->setup();
  const DeviceFacts facts = factsOf(setup, device());
  return {facts.name, facts.bytesPerSecond, facts.operationsPerSecond,
          setup.gpu ? setup.gpu->bytesInUse() : 0};
}

std::vector<Tensor> Engine::run(const std::vector<Tensor>& inputs,
                                const RunOptions& options) const {
  return runBorrowing(*state_, inputs, options);
}

std::vector<Tensor> Engine::run(const std::vector<NamedTensor>& inputs,
                                const RunOptions& options) const {
  return runBorrowing(*state_, inputs, options);
}

void Engine::prepare(const std::vector<Port>& inputs,
                     const std::vector<std::string>& outputs) const {
  const EngineState::Call call(*state_);
  state_->borrowContext()->impl().prepare(keyFor(*state_, inputs, outputs));
}

PlanInfo Engine::plan(const std::vector<Port>& inputs, const std::vector<std::string>& outputs,
                      std::optional<Device> device) const {
  const EngineState::Call call(*state_);
  const Plan plan = state_->plan(keyFor(*state_, inputs, outputs), device.value_or(state_->device));
  return describePlan(plan, *state_->model.graph);
}

PlanCacheStats Engine::cacheStats() const {
  const EngineState::Call call(*state_);
  return state_->cacheStats();
}

void Engine::save(const std::string& path) const {
  const EngineState::Call call(*state_);
  saveModel(state_->model, state_->options, path);
}

std::string Engine::serialize() const {
  const EngineState::Call call(*state_);
  return encodeModel(state_->model, state_->options);
}

Engine Engine::calibrated(const std::function<std::optional<Sample>()>& next,
                          const CalibrationOptions& options, CalibrationReport* report) const {
  require(next != nullptr, "calibration needs samples, but the callback is empty");
  const EngineState::Call call(*state_);
  int64_t number = 0;
  const auto nextSample = [&]() -> std::optional<CalibrationSample> {
    const std::optional<Sample> given = next();
    if (!given) return {};
    CalibrationSample sample{given->name.empty() ? text(number) : given->name};
    ++number;
    // Samples that are set aside outlast the call, and the caller may reuse its tensors.
    for (const Tensor& input : given->inputs) {
      sample.inputs.push_back(internal::Access::hostTensorOf(input.to(Device::Cpu)));
    }
    return sample;
  };
  LoadedModel model = state_->model;
  CalibrationReport found = calibrateModel(model, state_->options, nextSample, options);
  if (report != nullptr) *report = std::move(found);
  Options narrow = state_->options;
  narrow.precision = model.precision = options.precision;
  return Engine(openEngine(narrow, [&] { return model; }));
}

}  // namespace saker
