// Sets the runtime up for a model and its options, and keeps the heads and the idle contexts.
#include "inference/engine_state.hpp"

#include "cpu/cpu.hpp"
#include "cuda4dnn/target.hpp"
#include "inference/context_state.hpp"
#include "runtime/cuda_loader.hpp"

namespace saker {
namespace {

void logTuning(double share) { logInfo(text("tuning: ", static_cast<int>(share * 100), "%")); }

Options filledIn(Options options, const LoadedModel& model, Device device) {
  options.device = device;
  options.precision = options.precision.value_or(model.precision);
  options.shapeRanges.insert(model.shapeRanges.begin(), model.shapeRanges.end());
  return options;
}

// An older card keeps the promise with wider numbers.
void fitToCard(CompileOptions& options, const DeviceFacts& card) {
  options.architecture = card.architecture;
  const Precision asked = options.precision;
  if (asked == Precision::Fp8 && !options.gpuHasFp8()) options.precision = Precision::Fp16;
  if (asked == Precision::Bf16 && !options.gpuHasBf16()) options.precision = Precision::Fp32;
  if (options.precision == asked) return;
  logWarning(text("a card of sm_", card.architecture, " has no ", nameOf(asked), ", so it runs in ",
                  nameOf(options.precision)));
}

EngineSetup setupFor(const LoadedModel& model, const Options& options, Device device,
                     std::shared_ptr<Backend> gpu) {
  EngineSetup setup{.options = compileOptionsFor(model, options),
                    .evaluate = cpu::evaluate,
                    .cpuTarget = &cpu::target(),
                    .cpu = cpu::createBackend(options.winograd),
                    .gpu = std::move(gpu),
                    .mostPlans = options.planCacheSize,
                    .planCacheBytes = options.planCacheBytes,
                    .tuning = model.tuning,
                    .progress = options.tuningProgress ? options.tuningProgress : logTuning};
  if (device == Device::Cuda) {
    setup.gpuTarget = &cuda::target();
    if (setup.gpu) fitToCard(setup.options, setup.gpu->facts(Precision::Fp32));
  } else if (!isQuantized(setup.options.precision)) {
    setup.options.precision = Precision::Fp32;
  }
  return setup;
}

}  // namespace

EngineState::EngineState(LoadedModel givenModel, Options givenOptions, std::shared_ptr<Backend> gpu)
    : model(std::move(givenModel)),
      device(gpu ? Device::Cuda : Device::Cpu),
      options(filledIn(std::move(givenOptions), model, device)),
      inputs(publicPorts(model.graph->inputs)),
      outputs(publicPorts(model.graph->outputs)),
      impl(std::make_shared<EngineImpl>(model.graph,
                                        setupFor(model, options, device, std::move(gpu)))) {}

EngineState::~EngineState() = default;

EngineState::Call::Call(EngineState& engine) : calls_(engine.calls_), log_(engine.options.log) {
  if (engine.device == Device::Cuda) refuseCudaAfterFork();
  calls_.begin();
}

// The last one back is the first out, as its memory is warm.
std::unique_ptr<ContextState, EngineState::GiveBack> EngineState::borrowContext() {
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      ContextState* context = idle_.back().release();
      idle_.pop_back();
      return {context, {this}};
    }
    idle_.reserve(++contextsMade_);  // so that giving back cannot fail
  }
  return {std::make_unique<ContextState>(*this).release(), {this}};
}

void EngineState::GiveBack::operator()(ContextState* context) const {
  const std::lock_guard lock(engine->mutex_);
  engine->idle_.emplace_back(context);
}

std::shared_ptr<EngineImpl> EngineState::withHead(const Head& head) {
  const std::lock_guard lock(mutex_);
  if (!heads_.contains(head.key)) {
    auto graph = std::make_shared<Graph>(*model.graph);
    head.append(*graph);
    heads_.emplace(head.key, std::make_shared<EngineImpl>(std::move(graph), *impl));
  }
  return heads_.at(head.key);
}

std::optional<InputSpec> EngineState::defaultInput(size_t index) const {
  const GraphPort& port = model.graph->inputs[index];
  const auto range = options.shapeRanges.find(port.name);
  const std::optional<Shape> shape =
      range != options.shapeRanges.end() ? range->second.optimal : defaultShape(port);
  return shape ? std::optional(InputSpec{port.storedType, *shape}) : std::nullopt;
}

Plan EngineState::plan(const PlanKey& key, Device target) const {
  return target == device ? impl->plan(key) : plan(model.graph, key, target);
}

Plan EngineState::plan(std::shared_ptr<const Graph> graph, const PlanKey& key,
                       Device target) const {
  return EngineImpl(std::move(graph), setupFor(model, options, target, nullptr)).plan(key);
}

PlanCacheStats EngineState::cacheStats() const {
  const EngineCounters own = impl->counters();
  PlanCacheStats stats{own.plansBuilt,  own.hits,         own.plansHeld,
                       own.weightBytes, own.workingBytes, own.allocations};
  const std::lock_guard lock(mutex_);
  for (const auto& [key, head] : heads_) {
    const EngineCounters more = head->counters();
    stats.plansBuilt += more.plansBuilt;
    stats.hits += more.hits;
    stats.plansHeld += more.plansHeld;
  }
  return stats;
}

}  // namespace saker
