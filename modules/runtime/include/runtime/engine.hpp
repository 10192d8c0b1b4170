// A model with its weights and plans. Threads share an engine, each through a session of its own.
#pragma once

#include "compile/compiler.hpp"
#include "runtime/backend.hpp"

namespace saker {

struct Program;

// The shapes and stored types of the inputs, in the graph's order, and the tensors wanted.
struct PlanKey {
  using Input = InputSpec;
  std::vector<std::optional<Input>> inputs;  // absent ones must not be needed
  std::vector<std::string> outputs;
  bool operator==(const PlanKey&) const = default;
};

inline constexpr size_t kUsualMostPlans = 16;

struct EngineSetup {
  CompileOptions options;
  Evaluator evaluate = nullptr;  // folds constants
  const Target* cpuTarget = nullptr;
  std::shared_ptr<Backend> cpu;
  const Target* gpuTarget = nullptr;  // null for a model on the CPU
  std::shared_ptr<Backend> gpu;       // may be null while only plans are asked for
  size_t mostPlans = kUsualMostPlans;
  std::shared_ptr<TuningRecord> tuning;  // may be null
  Progress progress;                     // may be empty
};

class Engine {
 public:
  Engine(std::shared_ptr<const Graph> graph, EngineSetup setup);
  ~Engine();

  const Graph& graph() const;
  const EngineSetup& setup() const;

  // Touches no device. Each fallback is logged the first time a plan holds it.
  Plan plan(const PlanKey& key);

  // The plan with its primitives, from the cache if it is there.
  std::shared_ptr<const Program> program(const PlanKey& key);
  int64_t plansBuilt() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace saker
