// What stands behind a Net: a graph, its settings and inputs, and the context made from them.
#include "dnn/network.hpp"

#include <tuple>
#include <utility>

#include "cpu/cpu.hpp"
#include "cuda4dnn/target.hpp"
#include "runtime/async_runner.hpp"
#include "runtime/cuda_loader.hpp"
#include "runtime/forks.hpp"
#include "runtime/images.hpp"

namespace saker {
namespace {

// One frame each for uploading, computing and downloading. On the CPU one run has all the cores.
constexpr size_t kGpuLanes = 3;

void logProgress(double share) { logInfo(text("tuning: ", static_cast<int>(share * 100), "%")); }

}  // namespace

std::optional<Shape> defaultShape(const GraphPort& input) {
  std::optional<Shape> shape = input.declaredShape;
  if (shape && !shape->empty() && shape->front() == kUnknown) shape->front() = 1;
  return shape && isKnown(*shape) ? shape : std::nullopt;
}

Network::Network(Graph graph)
    : graph_(std::make_shared<const Graph>(std::move(graph))),
      inputs_(graph_->inputs.size()),
      staged_(graph_->inputs.size()) {
  for (const GraphPort& output : graph_->outputs) declaredOutputs_.push_back(output.name);
}

Network::Network(const Network& other)
    : graph_(other.graph_),
      declaredOutputs_(other.declaredOutputs_),
      settings_(other.settings_),
      tuning_(other.tuning_),
      earlierEngines_(other.earlierEngines_),
      shared_(other.shared_),
      turns_(other.turns_),
      inputs_(graph_->inputs.size()),
      staged_(graph_->inputs.size()) {}

Network::~Network() { leaveParentsRunner(); }

Turns::Turn Network::takeTurn() {
  if (usesGpu_) refuseCudaAfterFork();
  return Turns::Turn(turns_);
}

// A child of fork has none of its threads, so it could neither use it nor wait for its end.
void Network::leaveParentsRunner() {
  if (asyncRunner_ && runnersForkDepth_ != forkDepth()) std::ignore = asyncRunner_.release();
}

const std::string& Network::orLastOutput(const std::string& name) const {
  if (!name.empty()) return name;
  require(!declaredOutputs_.empty(), "the model declares no output: name one");
  return declaredOutputs_.back();
}

size_t Network::inputIndex(std::string_view name) const {
  const std::vector<GraphPort>& ports = graph_->inputs;
  require(!ports.empty(), "the network has no inputs");
  if (name.empty()) return 0;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name == name) return i;
  }
  std::string known;
  for (const GraphPort& port : ports) known += text(known.empty() ? "'" : ", '", port.name, "'");
  fail("no input is named '", name, "'; the inputs are ", known);
}

void Network::configure(const NetSettings& settings) {
  if (settings == settings_) return;
  settings_ = settings;
  dropContext();
}

void Network::replaceGraph(std::shared_ptr<const Graph> graph) {
  dropContext();
  auto ranges = std::exchange(settings_.options.shapeRanges, {});
  for (size_t i = 0; i < std::min(inputs_.size(), graph->inputs.size()); ++i) {
    const auto range = ranges.find(graph_->inputs[i].name);
    if (range != ranges.end()) settings_.options.shapeRanges[graph->inputs[i].name] = range->second;
  }
  graph_ = std::move(graph);
  inputs_.resize(graph_->inputs.size());
  staged_.resize(graph_->inputs.size());
  declaredOutputs_.clear();
  for (const GraphPort& output : graph_->outputs) declaredOutputs_.push_back(output.name);
}

std::optional<Shape> Network::inputShape(size_t index) const {
  const bool isSet = index < inputs_.size() && inputs_[index].memory;
  return isSet ? std::optional(inputs_[index].shape) : std::nullopt;
}

void Network::dropContext() {
  leaveParentsRunner();
  asyncRunner_.reset();
  usesGpu_ = false;
  earlierEngines_ = counters();
  shared_ = std::make_shared<SharedEngine>();
  hostOutputs_.clear();
  extended_.clear();
  lastExtended_ = nullptr;
  context_.reset();
  engine_.reset();
}

void* Network::stageInput(size_t index, DType type, const Shape& shape) {
  const auto bytesOf = [&](const Shape& sizes) {
    return static_cast<size_t>(elementCount(sizes)) * sizeOf(type);
  };
  const auto allocate = [&](size_t bytes) {
    const Shape size{static_cast<int64_t>(bytes)};
    // Settings often follow the first input, so this must not start a context.
    return context_ ? context_->allocate(DType::UInt8, size, Device::Cpu).memory
                    : HostTensor(DType::UInt8, size).storage();
  };
  const auto& ranges = settings_.options.shapeRanges;
  const auto range = ranges.find(graph_->inputs[index].name);
  const size_t largest = range != ranges.end() ? bytesOf(range->second.max) : 0;
  inputs_[index] = {type, shape, Device::Cpu,
                    staged_[index].take(bytesOf(shape), largest, allocate)};
  return inputs_[index].memory.get();
}

void Network::shareInput(size_t index, const Array& array) {
  const GraphPort& port = graph_->inputs[index];
  require(array.memory != nullptr, "the tensor for input '", port.name, "' is undefined");
  require(computedAs(array.type) == computedAs(port.storedType), "input '", port.name, "' takes ",
          port.storedType, ", but the tensor holds ", array.type);
  inputs_[index] = array;
}

void Network::checkDevices(Device where) {
  lastExtended_ = nullptr;
  if (!engine().setup().gpu) {
    require(where == Device::Cpu, "outputs on the GPU were asked of a network on the CPU");
    for (size_t i = 0; i < inputs_.size(); ++i) {
      require(inputs_[i].device == Device::Cpu, "input '", graph_->inputs[i].name,
              "' is on the GPU, but the network runs on the CPU");
    }
  }
}

void Network::run(const Names& names, Device where, std::vector<Array>& outputs) {
  turns_.noteRun(graph_->inputs, names);
  checkDevices(where);
  context_->run(inputs_, names, where, outputs);
}

void Network::queue(const Names& names, std::vector<Array>& outputs, void* callersStream) {
  turns_.noteRun(graph_->inputs, names);
  checkDevices(Device::Cuda);
  context_->queue(inputs_, names, outputs, callersStream);
}

void Network::runAsync(const Names& names, Device where, Finish finish) {
  turns_.noteRun(graph_->inputs, names);
  checkDevices(where);
  leaveParentsRunner();
  if (!asyncRunner_) {
    runnersForkDepth_ = forkDepth();
    asyncRunner_ = std::make_unique<AsyncRunner>(engine_, engine_->setup().gpu ? kGpuLanes : 1);
  }
  std::vector<std::shared_ptr<void>> loans{turns_.beginAsynchronousCall()};
  std::vector<Array> inputs = inputs_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool isStaged = staged_[i].holds(inputs[i].memory);
    if (isStaged) loans.push_back(staged_[i].lend());
    // The caller may write the next frame there as soon as this returns.
    const bool isCallers = inputs[i].images ? inputs[i].images->anyOnGpu() : !isStaged;
    if (inputs[i].memory && isCallers) inputs[i] = context_->snapshot(inputs[i]);
  }
  asyncRunner_->submit([inputs = std::move(inputs), loans = std::move(loans), names, where,
                        finish = std::move(finish)](ContextImpl& context) mutable {
    std::vector<Array> outputs;
    std::exception_ptr error;
    try {
      context.run(inputs, names, where, outputs);
    } catch (...) {
      error = std::current_exception();
    }
    loans.clear();
    finish(outputs, error);
  });
}

const std::vector<Array>& Network::runToHost(const Names& names) {
  std::vector<Array>& outputs = hostOutputs_[names];
  run(names, Device::Cpu, outputs);
  return outputs;
}

EngineImpl& Network::engine() {
  if (!context_) start();
  return *engine_;
}

ContextImpl& Network::context() {
  if (!context_) start();
  return *context_;
}

PlanKey Network::expectedKey(const Names& names) const {
  PlanKey key{.outputs = names};
  key.inputs.resize(inputs_.size());
  const auto& ranges = settings_.options.shapeRanges;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const GraphPort& port = graph_->inputs[i];
    const auto range = ranges.find(port.name);
    if (inputs_[i].memory) {
      key.inputs[i] = {inputs_[i].type, inputs_[i].shape, inputs_[i].strides};
    } else if (range != ranges.end()) {
      key.inputs[i] = {computedAs(port.storedType), range->second.optimal};
    } else if (const std::optional<Shape> shape = defaultShape(port)) {
      key.inputs[i] = {computedAs(port.storedType), *shape};
    }
  }
  return key;
}

void Network::prepare(const Names& names) { context().prepare(expectedKey(names)); }

Plan Network::currentPlan() {
  const Plan* last = (lastExtended_ != nullptr ? *lastExtended_ : context()).lastPlan();
  return last != nullptr ? *last : engine_->plan(expectedKey(declaredOutputs_));
}

Plan Network::planWithoutDevice(const PlanKey& key) const {
  return EngineImpl(graph_, setupFor(settings_.device)).plan(key);
}

std::vector<StepTime> Network::profile() {
  if (lastExtended_ != nullptr) return lastExtended_->profile();
  return context_ ? context_->profile() : std::vector<StepTime>();
}

EngineCounters Network::counters() const {
  const std::lock_guard lock(shared_->mutex);
  EngineCounters counters = shared_->engine ? shared_->engine->counters() : EngineCounters();
  for (const auto& [key, engine] : shared_->extended) {
    const EngineCounters more = engine->counters();
    counters.plansBuilt += more.plansBuilt;
    counters.hits += more.hits;
    counters.plansHeld += more.plansHeld;
  }
  counters.plansBuilt += earlierEngines_.plansBuilt;
  counters.hits += earlierEngines_.hits;
  counters.allocations += earlierEngines_.allocations;
  return counters;
}

EngineSetup Network::setupFor(Device device) const {
  EngineSetup setup{.options = settings_.options,
                    .evaluate = cpu::evaluate,
                    .cpuTarget = &cpu::target(),
                    .cpu = cpu::createBackend(settings_.winograd),
                    .mostPlans = settings_.mostPlans,
                    .tuning = tuning_,
                    .progress = settings_.progress ? *settings_.progress : logProgress};
  if (device == Device::Cuda) {
    setup.gpuTarget = &cuda::target();
  } else if (setup.options.precision != Precision::Int8) {
    setup.options.precision = Precision::Fp32;
  }
  return setup;
}

std::shared_ptr<Backend> Network::loadGpu() {
  std::string whyNot;
  auto gpu = loadCudaBackendIfAny({settings_.deviceIndex, settings_.cacheDir}, whyNot);
  if (gpu) return gpu;
  require(settings_.options.allowFallback, "CUDA is unavailable and fallback is off: ", whyNot);
  if (!std::exchange(warnedOfNoGpu_, true)) {
    logWarning(text("running on the CPU, as CUDA is unavailable: ", whyNot));
  }
  return nullptr;
}

std::shared_ptr<EngineImpl> Network::sharedEngine() {
  const std::lock_guard lock(shared_->mutex);
  if (!shared_->engine) {
    std::shared_ptr<Backend> gpu = settings_.device == Device::Cuda ? loadGpu() : nullptr;
    EngineSetup setup = setupFor(gpu ? Device::Cuda : Device::Cpu);
    setup.gpu = std::move(gpu);
    shared_->engine = std::make_shared<EngineImpl>(graph_, std::move(setup));
  }
  return shared_->engine;
}

void Network::start() {
  engine_ = sharedEngine();
  usesGpu_ = engine_->setup().gpu != nullptr;
  if (usesGpu_) refuseCudaAfterFork();
  context_ = std::make_unique<ContextImpl>(engine_);

  // Inputs set before now move to memory that the device copies at full speed.
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Array earlier = inputs_[i];
    if (!std::exchange(staged_[i], {}).holds(earlier.memory) || earlier.images) continue;
    stageInput(i, earlier.type, earlier.shape);
    context_->copy(earlier, inputs_[i]);
  }
}

}  // namespace saker
