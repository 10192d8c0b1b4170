// What stands behind an Engine, and behind a Net from its first forward on.
#pragma once

#include <mutex>

#include "core/log_scope.hpp"
#include "inference/calls_under_way.hpp"
#include "inference/loaded_model.hpp"
#include "runtime/engine_impl.hpp"
#include "saker/diagnostics.hpp"

namespace saker {

class ContextState;

// Nodes that follow a model's own and run in one plan with them.
struct Head {
  std::string key;  // equal for those that append the same
  // May add one float32 input, which comes last.
  std::function<void(Graph&)> append;
};

// Threads share it.
class EngineState {
 public:
  // It runs on `gpu`, or on the CPU if that is null, whatever the options say.
  EngineState(LoadedModel givenModel, Options givenOptions, std::shared_ptr<Backend> gpu);
  ~EngineState();

  // Lasts for one call of the public API. Fails if a fork has left the engine unusable.
  class Call {
   public:
    explicit Call(EngineState& engine);
    ~Call() { calls_.end(); }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

   private:
    CallsUnderWay& calls_;
    LogScope log_;
  };

  // An idle context or a new one, which goes back to the idle ones when it is let go.
  struct GiveBack {
    EngineState* engine;
    void operator()(ContextState* context) const;
  };
  std::unique_ptr<ContextState, GiveBack> borrowContext();

  // The model with a head, on the same weights.
  std::shared_ptr<EngineImpl> withHead(const Head& head);
  // The input's type, with its optimal shape or else its declared one.
  std::optional<InputSpec> defaultInput(size_t index) const;
  // For that device, whether it is there or not.
  Plan plan(const PlanKey& key, Device target) const;
  // The same for a graph that was made from the model's.
  Plan plan(std::shared_ptr<const Graph> graph, const PlanKey& key, Device target) const;
  PlanCacheStats cacheStats() const;

  const LoadedModel model;
  const Device device;
  const Options options;  // with the device and the model's defaults filled in
  const std::vector<Port> inputs;
  const std::vector<Port> outputs;
  const std::shared_ptr<EngineImpl> impl;

 private:
  CallsUnderWay calls_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<EngineImpl>> heads_;  // by their keys
  std::vector<std::unique_ptr<ContextState>> idle_;
  size_t contextsMade_ = 0;
};

}  // namespace saker
