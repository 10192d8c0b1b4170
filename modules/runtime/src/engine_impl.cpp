// Compiles plans on demand. Within shape ranges, one plan is tuned and the others follow it.
#include "runtime/engine_impl.hpp"

#include <algorithm>

#include "half/verdicts.hpp"
#include "plan_cache.hpp"

namespace saker {
namespace {

bool contains(const ShapeRange& range, const Shape& shape) {
  return std::ranges::equal(range.min, shape, std::less_equal()) &&
         std::ranges::equal(shape, range.max, std::less_equal());
}

// With its axes in the same order, and no gaps.
InputSpec resized(const InputSpec& input, const Shape& shape) {
  if (input.strides.empty()) return {input.type, shape};
  const Ints order = Layout{input.type, input.shape, input.strides}.order();
  const Layout packed = Layout::packed(input.type, shape, order);
  return {input.type, shape, packed.isDense() ? Ints() : packed.strides};
}

}  // namespace

struct EngineImpl::State {
  State(std::shared_ptr<const Graph> givenGraph, EngineSetup givenSetup)
      : graph(std::move(givenGraph)),
        setup(std::move(givenSetup)),
        layers(graph, &graph->layers),
        folder(setup.evaluate),
        devices(std::make_shared<Devices>(setup)),
        executables(setup.mostPlans),
        optima(setup.mostPlans) {
    require(setup.mostPlans >= 1, "the plan cache must hold at least one plan");
    for (const auto& [name, range] : setup.options.shapeRanges)
      checkShapeRange(*graph, name, range);
  }

  Compilation newCompilation() {
    return {setup.options, *setup.cpuTarget, setup.gpuTarget, folder, layers};
  }

  Plan makePlan(const PlanKey& key, Compilation& compilation) {
    if (key.wide) compilation.wide = *key.wide;
    Plan plan = compile(*graph, key.inputs, key.outputs, compilation);
    const std::lock_guard lock(logging);
    for (const auto& [layer, type, reason] : plan.fallbacks) {
      if (!logged.insert(layer).second) continue;
      logInfo(text("layer '", layer, "' (", type, ") runs on the CPU: ", reason));
    }
    return plan;
  }

  std::shared_ptr<Executable> build(const PlanKey& key, Effort effort) {
    Compilation compilation = newCompilation();
    auto executable = std::make_shared<Executable>(
        std::make_shared<const Plan>(makePlan(key, compilation)), devices,
        PrepareOptions{effort, setup.options.workspaceLimit, setup.tuning, setup.progress});
    executable->key = key;
    executable->folded = std::move(compilation.folded);
    return executable;
  }

  std::shared_ptr<Executable> counted(std::shared_ptr<Executable> executable) {
    ++plansBuilt;
    return executable;
  }

  // Null for an input that has none or is not set.
  const ShapeRange* rangeOf(const PlanKey& key, size_t input) const {
    if (input >= graph->inputs.size() || !key.inputs[input]) return nullptr;
    const auto found = setup.options.shapeRanges.find(graph->inputs[input].name);
    return found != setup.options.shapeRanges.end() ? &found->second : nullptr;
  }

  // Returns whether any input has a range.
  bool checkRanges(const PlanKey& key) const {
    bool ranged = false;
    for (size_t i = 0; i < key.inputs.size(); ++i) {
      const ShapeRange* range = rangeOf(key, i);
      if (range == nullptr) continue;
      const Shape& shape = key.inputs[i]->shape;
      require(contains(*range, shape), "input '", graph->inputs[i].name, "' has the shape ", shape,
              ", outside its range from ", range->min, " to ", range->max);
      ranged = true;
    }
    return ranged;
  }

  PlanKey keyAt(Shape ShapeRange::*point, PlanKey key) const {
    for (size_t i = 0; i < key.inputs.size(); ++i) {
      if (const ShapeRange* range = rangeOf(key, i)) {
        key.inputs[i] = resized(*key.inputs[i], range->*point);
      }
    }
    return key;
  }

  // The executables for the ranges' ends never run. They hold the weights and kernels that other
  // sizes need, and tell how much memory to reserve.
  std::shared_ptr<const Executable> buildOptimum(const PlanKey& key) {
    const auto buildAt = [&](Shape ShapeRange::*point, std::string_view name, Effort effort) {
      return withContext([&] { return text("at the ", name, " shapes of the inputs' ranges"); },
                         [&] { return build(keyAt(point, key), effort); });
    };
    const auto optimum = counted(buildAt(&ShapeRange::optimal, "optimal", Effort::Tune));
    optimum->keep(buildAt(&ShapeRange::max, "largest", Effort::Anticipate));
    optimum->keep(buildAt(&ShapeRange::min, "smallest", Effort::Anticipate));
    return optimum;
  }

  std::shared_ptr<const Executable> buildFor(const PlanKey& key) {
    if (!checkRanges(key)) return counted(build(key, Effort::Tune));
    const PlanKey optimalKey = keyAt(&ShapeRange::optimal, key);
    auto optimum = optima.get(optimalKey, [&] { return buildOptimum(optimalKey); });
    if (key == optimalKey) return optimum;
    const std::shared_ptr<Executable> executable = counted(build(key, Effort::Reuse));
    executable->keep(std::move(optimum));
    return executable;
  }

  std::shared_ptr<const Graph> graph;
  EngineSetup setup;
  std::shared_ptr<const std::vector<SourceLayer>> layers;
  ConstantFolder folder;
  std::shared_ptr<Devices> devices;
  PlanCache executables;
  PlanCache optima;  // apart, so that a run of other shapes does not push them out
  std::atomic<int64_t> plansBuilt = 0;
  HalfVerdicts halfVerdicts;

  std::mutex logging;
  std::set<std::string> logged;
};

EngineImpl::EngineImpl(std::shared_ptr<const Graph> graph, EngineSetup setup)
    : state_(std::make_unique<State>(std::move(graph), std::move(setup))) {}

EngineImpl::~EngineImpl() = default;

const Graph& EngineImpl::graph() const { return *state_->graph; }

const EngineSetup& EngineImpl::setup() const { return state_->setup; }

const Devices& EngineImpl::devices() const { return *state_->devices; }

EngineCounters EngineImpl::counters() const {
  const Devices& devices = *state_->devices;
  return {.plansBuilt = state_->plansBuilt,
          .hits = state_->executables.hits(),
          .plansHeld = state_->executables.size(),
          .weightBytes = devices.weightMemory.bytes(),
          .workingBytes = devices.workingMemory.bytes(),
          .allocations = devices.weightMemory.allocations() + devices.workingMemory.allocations()};
}

Plan EngineImpl::plan(const PlanKey& key) {
  state_->checkRanges(key);
  Compilation compilation = state_->newCompilation();
  return state_->makePlan(key, compilation);
}

std::shared_ptr<const Executable> EngineImpl::executable(const PlanKey& key) {
  return state_->executables.get(key, [&] { return state_->buildFor(key); });
}

std::shared_ptr<const Executable> EngineImpl::trial(const PlanKey& key) {
  return state_->build(key, Effort::Reuse);
}

HalfVerdicts& EngineImpl::halfVerdicts() { return state_->halfVerdicts; }

void EngineImpl::evictPlans() {
  state_->executables.clear();
  state_->optima.clear();
}

void EngineImpl::noteHit(const Executable& executable) { state_->executables.noteHit(executable); }

}  // namespace saker
