// Compiles plans on demand. One shape is tuned, and the others follow it.
#include "runtime/engine_impl.hpp"

#include <algorithm>
#include <unordered_set>

#include "compile/int8.hpp"
#include "executable.hpp"
#include "half/verdicts.hpp"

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

// Equal for keys that differ in their sizes alone.
PlanKey familyOf(PlanKey key) {
  for (std::optional<InputSpec>& input : key.inputs) {
    if (input) *input = {input->type};
  }
  return key;
}

// A step's share of the plan, of its primitive and of the CUDA graphs, on the host and the GPU.
constexpr size_t kBytesPerStep = size_t{24} << 10;

// The weights of the first are those of all, so only later ones are charged for new constants.
size_t bytesOf(const Executable& executable, size_t newConstantBytes) {
  const bool isTuned = executable.options.effort == Effort::Tune;
  return executable.plan->steps.size() * kBytesPerStep + (isTuned ? 0 : newConstantBytes);
}

using PlanCache = LruCache<PlanKey, const Executable, PlanKey::Hash>;

}  // namespace

size_t PlanKey::Hash::operator()(const PlanKey& key) const {
  size_t hash = key.outputs.size();
  for (const std::optional<InputSpec>& input : key.inputs) {
    if (!input) continue;
    for (const int64_t size : input->shape) hash = hash * 1000003 + static_cast<size_t>(size);
  }
  return hash;
}

struct EngineImpl::State {
  State(std::shared_ptr<const Graph> givenGraph, EngineSetup givenSetup,
        std::shared_ptr<Devices> sharedDevices = nullptr)
      : graph(std::move(givenGraph)),
        setup(std::move(givenSetup)),
        layers(graph, &graph->layers),
        devices(sharedDevices ? std::move(sharedDevices) : std::make_shared<Devices>(setup)),
        executables({setup.mostPlans, setup.planCacheBytes},
                    [](const auto& each) { return each->bytes; }) {
    require(setup.mostPlans >= 1, "the plan cache must hold at least one plan");
    for (const auto& [name, range] : setup.options.shapeRanges)
      checkShapeRange(*graph, name, range);
  }

  Compilation newCompilation() {
    return {setup.options, *setup.cpuTarget, setup.gpuTarget, devices->folder, layers};
  }

  Plan makePlan(const PlanKey& key, Compilation& compilation) {
    if (key.wide) compilation.wide = *key.wide;
    Plan plan = compile(*graph, key.inputs, key.outputs, compilation);
    const std::lock_guard lock(mutex);
    for (const auto& [layer, type, reason] : plan.fallbacks) {
      if (!logged.insert(layer).second) continue;
      logInfo(text("layer '", layer, "' (", type, ") runs on the CPU: ", reason));
    }
    // The CPU takes the same layers at any size, and calibration tries them there one by one.
    if (setup.gpuTarget == nullptr) return plan;
    for (const std::string& wish : unmetWishesOf(plan, setup.options, *graph)) {
      if (logged.insert(wish).second) logWarning(wish);
    }
    return plan;
  }

  std::shared_ptr<Executable> build(const PlanKey& key, Effort effort, bool joinsLayers = true) {
    Compilation compilation = newCompilation();
    compilation.joinsLayers = joinsLayers;
    const size_t earlierBytes = devices->weightMemory.bytes();
    auto executable = std::make_shared<Executable>(
        std::make_shared<const Plan>(makePlan(key, compilation)), devices,
        PrepareOptions{effort, setup.options.workspaceLimit, setup.tuning, setup.progress});
    executable->key = key;
    executable->bytes =
        bytesOf(*executable, std::max(devices->weightMemory.bytes(), earlierBytes) - earlierBytes);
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

  std::shared_ptr<const Executable> buildTuned(const PlanKey& key) {
    auto executable = counted(build(key, Effort::Tune));
    const std::lock_guard lock(mutex);
    tunedFamilies.insert(familyOf(key));
    return executable;
  }

  bool hasTunedRelative(const PlanKey& key) {
    const std::lock_guard lock(mutex);
    return tunedFamilies.contains(familyOf(key));
  }

  std::shared_ptr<const Executable> buildFor(const PlanKey& key) {
    if (!checkRanges(key)) {
      return hasTunedRelative(key) ? counted(build(key, Effort::Reuse)) : buildTuned(key);
    }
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
  std::shared_ptr<Devices> devices;
  PlanCache executables;
  PlanCache optima{{.entries = 16}};  // apart, so that a run of other shapes does not push them out
  std::atomic<int64_t> plansBuilt = 0;
  std::atomic<int64_t> hits = 0;
  HalfVerdicts halfVerdicts;

  std::mutex mutex;
  std::unordered_set<PlanKey, PlanKey::Hash> tunedFamilies;
  std::set<std::string> logged;
};

EngineImpl::EngineImpl(std::shared_ptr<const Graph> graph, EngineSetup setup)
    : state_(std::make_unique<State>(std::move(graph), std::move(setup))) {}

EngineImpl::EngineImpl(std::shared_ptr<const Graph> graph, const EngineImpl& sharingWeights)
    : state_(std::make_unique<State>(std::move(graph), sharingWeights.setup(),
                                     sharingWeights.state_->devices)) {}

EngineImpl::~EngineImpl() = default;

const Graph& EngineImpl::graph() const { return *state_->graph; }

const EngineSetup& EngineImpl::setup() const { return state_->setup; }

const Devices& EngineImpl::devices() const { return *state_->devices; }

EngineCounters EngineImpl::counters() const {
  const Devices& devices = *state_->devices;
  return {.plansBuilt = state_->plansBuilt,
          .hits = state_->hits,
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
  bool isHit = true;
  auto executable = state_->executables.get(key, [&] {
    isHit = false;
    return state_->buildFor(key);
  });
  if (isHit) ++state_->hits;
  return executable;
}

std::shared_ptr<const Executable> EngineImpl::tuned(const PlanKey& key) {
  if (state_->checkRanges(key)) return executable(key);
  auto found = state_->executables.get(key, [&] { return state_->buildTuned(key); });
  // The CPU has nothing to choose.
  if (found->options.effort == Effort::Tune || !state_->setup.gpu) return found;
  found = state_->buildTuned(key);
  state_->executables.replace(key, found);
  return found;
}

std::shared_ptr<const Executable> EngineImpl::trial(const PlanKey& key) {
  return state_->build(key, Effort::Reuse, /*joinsLayers=*/false);
}

HalfVerdicts& EngineImpl::halfVerdicts() { return state_->halfVerdicts; }

void EngineImpl::evictPlans() {
  state_->executables.clear();
  state_->optima.clear();
}

}  // namespace saker
