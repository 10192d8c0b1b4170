// Compiles plans on demand and keeps those used last.
#include "runtime/engine.hpp"

#include <algorithm>
#include <atomic>
#include <list>

#include "program.hpp"

namespace saker {

struct Engine::State {
  static constexpr size_t kMostPlans = 16;

  State(std::shared_ptr<const Graph> givenGraph, EngineSetup givenSetup)
      : graph(std::move(givenGraph)),
        setup(std::move(givenSetup)),
        layers(graph, &graph->layers),
        folder(setup.evaluate),
        devices(std::make_shared<Devices>(setup)) {}

  Compilation newCompilation() {
    return {setup.options, *setup.cpuTarget, setup.gpuTarget, folder, layers};
  }

  Plan makePlan(const PlanKey& key, Compilation& compilation) {
    Plan plan = compile(*graph, key.inputs, key.outputs, compilation);
    for (const auto& [layer, type, reason] : plan.fallbacks) {
      if (!logged.insert(layer).second) continue;
      logInfo(text("layer '", layer, "' (", type, ") runs on the CPU: ", reason));
    }
    return plan;
  }

  std::shared_ptr<const Graph> graph;
  EngineSetup setup;
  std::shared_ptr<const std::vector<SourceLayer>> layers;
  ConstantFolder folder;
  std::shared_ptr<Devices> devices;
  std::atomic<int64_t> plansBuilt = 0;

  std::mutex mutex;
  std::list<std::pair<PlanKey, std::shared_ptr<const Program>>> programs;  // the last used first
  std::set<std::string> logged;
};

Engine::Engine(std::shared_ptr<const Graph> graph, EngineSetup setup)
    : state_(std::make_unique<State>(std::move(graph), std::move(setup))) {}

Engine::~Engine() = default;

const Graph& Engine::graph() const { return *state_->graph; }

const EngineSetup& Engine::setup() const { return state_->setup; }

int64_t Engine::plansBuilt() const { return state_->plansBuilt; }

Plan Engine::plan(const PlanKey& key) {
  const std::lock_guard lock(state_->mutex);
  Compilation compilation = state_->newCompilation();
  return state_->makePlan(key, compilation);
}

std::shared_ptr<const Program> Engine::program(const PlanKey& key) {
  const std::lock_guard lock(state_->mutex);
  auto& programs = state_->programs;
  const auto found = std::find_if(programs.begin(), programs.end(),
                                  [&](const auto& entry) { return entry.first == key; });
  if (found != programs.end()) {
    programs.splice(programs.begin(), programs, found);
    return found->second;
  }
  Compilation compilation = state_->newCompilation();
  auto plan = std::make_shared<const Plan>(state_->makePlan(key, compilation));
  auto program = std::make_shared<Program>(std::move(plan), state_->devices);
  program->folded = std::move(compilation.folded);
  ++state_->plansBuilt;
  programs.emplace_front(key, program);
  if (programs.size() > State::kMostPlans) programs.pop_back();
  return program;
}

}  // namespace saker
