// A model with its weights and plans. Threads share an engine, each through a session of its own.
#pragma once

#include "compile/options.hpp"
#include "runtime/backend.hpp"

namespace saker {

class Program;

// The shapes and stored types of the inputs, in the graph's order, and the tensors wanted.
struct PlanKey {
  struct Input {
    DType type = DType::Float32;
    Shape shape;
    bool operator==(const Input&) const = default;
  };
  std::vector<std::optional<Input>> inputs;  // absent ones must not be needed
  std::vector<std::string> outputs;
  bool operator==(const PlanKey&) const = default;
};

// Computes a node's outputs, which are allocated, from dense inputs; those left out are undefined.
using Evaluator = void (*)(const Op& op, std::span<const Tensor> inputs,
                           std::span<const Tensor> outputs);

struct EngineSetup {
  CompileOptions options;
  Evaluator evaluate = nullptr;  // folds constants
  const Target* cpuTarget = nullptr;
  std::shared_ptr<Backend> cpu;
  const Target* gpuTarget = nullptr;  // null for a model on the CPU
  std::shared_ptr<Backend> gpu;       // may be null while only plans are asked for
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
