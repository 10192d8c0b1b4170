// What stands behind a Net: a graph, its settings and inputs, and the session made from them.
#include "dnn/network.hpp"

#include "cpu/cpu.hpp"
#include "cuda4dnn/target.hpp"
#include "runtime/cuda_loader.hpp"

namespace saker {

std::optional<Shape> defaultShape(const Port& input) {
  std::optional<Shape> shape = input.declaredShape;
  if (shape && !shape->empty() && shape->front() == kUnknown) shape->front() = 1;
  return shape && isKnown(*shape) ? shape : std::nullopt;
}

Network::Network(Graph graph)
    : graph_(std::make_shared<const Graph>(std::move(graph))),
      inputs_(graph_->inputs.size()),
      stagedBytes_(graph_->inputs.size()) {
  for (const Port& output : graph_->outputs) declaredOutputs_.push_back(output.name);
}

size_t Network::inputIndex(std::string_view name) const {
  const std::vector<Port>& ports = graph_->inputs;
  require(!ports.empty(), "the network has no inputs");
  if (name.empty()) return 0;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name == name) return i;
  }
  std::string known;
  for (const Port& port : ports) known += text(known.empty() ? "'" : ", '", port.name, "'");
  fail("no input is named '", name, "'; the inputs are ", known);
}

void Network::configure(const Settings& settings) {
  if (settings == settings_) return;
  settings_ = settings;
  plansOfEarlierEngines_ = plansBuilt();
  hostOutputs_.clear();
  session_.reset();
  engine_.reset();
}

void* Network::stageInput(size_t index, DType type, const Shape& shape) {
  Array& input = inputs_[index];
  const size_t bytes = static_cast<size_t>(elementCount(shape)) * sizeOf(type);
  if (stagedBytes_[index] && *stagedBytes_[index] >= bytes) {
    input.type = type;
    input.shape = shape;
  } else {
    // Settings often follow the first input, so this must not start a session.
    input = session_ ? session_->allocate(type, shape, Device::Cpu) : Array::of({type, shape});
    stagedBytes_[index] = bytes;
  }
  return input.memory.get();
}

void Network::shareInput(size_t index, const Array& array) {
  const Port& port = graph_->inputs[index];
  require(array.memory != nullptr, "the tensor for input '", port.name, "' is undefined");
  require(computedAs(array.type) == computedAs(port.storedType), "input '", port.name, "' takes ",
          port.storedType, ", but the tensor holds ", array.type);
  inputs_[index] = array;
  stagedBytes_[index].reset();
}

void Network::run(const Names& names, Device where, std::vector<Array>& outputs) {
  if (!engine().setup().gpu) {
    require(where == Device::Cpu, "outputs on the GPU were asked of a network on the CPU");
    for (size_t i = 0; i < inputs_.size(); ++i) {
      require(inputs_[i].device == Device::Cpu, "input '", graph_->inputs[i].name,
              "' is on the GPU, but the network runs on the CPU");
    }
  }
  session_->run(inputs_, names, where, outputs);
}

const std::vector<Array>& Network::runToHost(const Names& names) {
  std::vector<Array>& outputs = hostOutputs_[names];
  run(names, Device::Cpu, outputs);
  return outputs;
}

Engine& Network::engine() {
  if (!session_) start();
  return *engine_;
}

Session& Network::session() {
  if (!session_) start();
  return *session_;
}

PlanKey Network::expectedKey(const Names& names) const {
  PlanKey key{.outputs = names};
  key.inputs.resize(inputs_.size());
  const auto& ranges = settings_.options.shapeRanges;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Port& port = graph_->inputs[i];
    const auto range = ranges.find(port.name);
    if (inputs_[i].memory) {
      key.inputs[i] = {inputs_[i].type, inputs_[i].shape};
    } else if (range != ranges.end()) {
      key.inputs[i] = {computedAs(port.storedType), range->second.optimal};
    } else if (const std::optional<Shape> shape = defaultShape(port)) {
      key.inputs[i] = {computedAs(port.storedType), *shape};
    }
  }
  return key;
}

void Network::prepare(const Names& names) { engine().program(expectedKey(names)); }

Plan Network::currentPlan() {
  const Plan* last = session().lastPlan();
  return last != nullptr ? *last : engine_->plan(expectedKey(declaredOutputs_));
}

Plan Network::planWithoutDevice(const PlanKey& key) const {
  return Engine(graph_, setupFor(settings_.device)).plan(key);
}

std::vector<StepTime> Network::profile() {
  return session_ ? session_->profile() : std::vector<StepTime>();
}

int64_t Network::plansBuilt() const {
  return plansOfEarlierEngines_ + (engine_ ? engine_->plansBuilt() : 0);
}

EngineSetup Network::setupFor(Device device) const {
  EngineSetup setup{.options = settings_.options,
                    .evaluate = cpu::evaluate,
                    .cpuTarget = &cpu::target(),
                    .cpu = cpu::createBackend(),
                    .tuning = tuning_};
  if (device == Device::Cuda) {
    setup.gpuTarget = &cuda::target();
  } else {
    setup.options.precision = Precision::Fp32;
  }
  return setup;
}

std::shared_ptr<Backend> Network::loadGpu() {
  try {
    return loadCudaBackend({.cacheDir = settings_.cacheDir});
  } catch (const std::exception& error) {
    require(settings_.options.allowFallback,
            "CUDA is unavailable and fallback is off: ", error.what());
    if (!warnedOfNoGpu_)
      logWarning(text("running on the CPU, as CUDA is unavailable: ", error.what()));
    warnedOfNoGpu_ = true;
    return nullptr;
  }
}

void Network::start() {
  std::shared_ptr<Backend> gpu = settings_.device == Device::Cuda ? loadGpu() : nullptr;
  EngineSetup setup = setupFor(gpu ? Device::Cuda : Device::Cpu);
  setup.gpu = std::move(gpu);
  engine_ = std::make_shared<Engine>(graph_, std::move(setup));
  session_ = std::make_unique<Session>(engine_);

  // Inputs set before now move to memory that the device copies at full speed.
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!stagedBytes_[i]) continue;
    Array moved = session_->allocate(inputs_[i].type, inputs_[i].shape, Device::Cpu);
    session_->copy(inputs_[i], moved);
    stagedBytes_[i] = moved.bytes();
    inputs_[i] = std::move(moved);
  }
}

}  // namespace saker
