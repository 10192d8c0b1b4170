// A model with its weights and plans. Threads share an engine, each through a context of its own.
#pragma once

#include "compile/compiler.hpp"
#include "runtime/backend.hpp"

namespace saker {

struct Devices;
class HalfVerdicts;
struct Executable;

// The shapes and stored types of the inputs, in the graph's order, and the tensors wanted.
struct PlanKey {
  using Input = InputSpec;
  std::vector<std::optional<Input>> inputs;  // absent ones must not be needed
  std::vector<std::string> outputs;
  std::shared_ptr<const WideLayers> wide;  // that frames have shown to need float32; may be null
  bool operator==(const PlanKey&) const = default;

  struct Hash {
    size_t operator()(const PlanKey& key) const;
  };
};

inline constexpr size_t kUsualMostPlans = SIZE_MAX;
inline constexpr size_t kUsualPlanCacheBytes = size_t{128} << 20;

struct EngineSetup {
  CompileOptions options;
  Evaluator evaluate = nullptr;  // folds constants
  const Target* cpuTarget = nullptr;
  std::shared_ptr<Backend> cpu;
  const Target* gpuTarget = nullptr;  // null for a model on the CPU
  std::shared_ptr<Backend> gpu;       // may be null while only plans are asked for
  size_t mostPlans = kUsualMostPlans;
  size_t planCacheBytes = kUsualPlanCacheBytes;  // beside the weights and the arenas
  std::shared_ptr<TuningRecord> tuning;          // may be null
  Progress progress;                             // may be empty
};

struct EngineCounters {
  int64_t plansBuilt = 0;
  int64_t hits = 0;  // runs that found their plan built
  size_t plansHeld = 0;
  size_t weightBytes = 0;   // on both devices, also for the engines that share them
  size_t workingBytes = 0;  // all that the contexts have allocated and not freed
  int64_t allocations = 0;  // of either kind, so far
};

class EngineImpl {
 public:
  EngineImpl(std::shared_ptr<const Graph> graph, EngineSetup setup);
  // For a graph that has some of the other's constants, which are then held once.
  EngineImpl(std::shared_ptr<const Graph> graph, const EngineImpl& sharingWeights);
  ~EngineImpl();

  const Graph& graph() const;
  const EngineSetup& setup() const;
  const Devices& devices() const;

  // Touches no device. Each fallback is logged the first time a plan holds it.
  Plan plan(const PlanKey& key);

  // The plan with its primitives, from the cache if it is there. Building one holds up only the
  // threads that need it too. The first for these outputs is tuned, and other sizes borrow from it.
  std::shared_ptr<const Executable> executable(const PlanKey& key);
  // The same, but tuned for its own sizes unless they lie in a range.
  std::shared_ptr<const Executable> tuned(const PlanKey& key);
  // An executable for a few runs, which is neither tuned nor kept. It stores each layer's result.
  std::shared_ptr<const Executable> trial(const PlanKey& key);

  // Empties the plan cache. A plan's memory is freed once no context holds it.
  void evictPlans();

  EngineCounters counters() const;
  HalfVerdicts& halfVerdicts();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace saker
