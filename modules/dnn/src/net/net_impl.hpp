// The state that the handles of one Net share.
#pragma once

#include <mutex>

#include "layers/layer_handles.hpp"
#include "net/access.hpp"
#include "net/net_inputs.hpp"
#include "runtime/async_runner.hpp"

namespace saker::dnn {

// What cv::dnn's setters were told, in any order. The options' device and precision follow from it.
struct Preferences {
  int backend = DNN_BACKEND_DEFAULT;
  std::optional<int> target;
  bool targetStandsIn = false;  // for one of another maker's GPU, whose backend does not matter
  bool tf32 = false;
  bool int8 = false;
};

// A Net's model and options may change, and an engine's never do. So a change drops the engine, and
// the next forward makes another. Edits go to the editor, and the model follows when it is needed.
struct Net::Impl {
  explicit Impl(LoadedModel loadedModel);
  // The same engine and settings for another thread, with no inputs set. It reads nothing that a
  // run changes.
  Impl(const Impl& other);
  Impl& operator=(const Impl&) = delete;
  ~Impl();

  // For the length of each call that sets an input, runs, or changes a setting. Also fails if a
  // fork has left the network unusable.
  [[nodiscard]] Turns::Turn takeTurn();

  // The model

  const Graph& graph() const { return *model.graph; }
  const std::string& orLastOutput(const std::string& name) const;
  // The first input for an empty name.
  size_t inputIndex(std::string_view name) const;
  void requireLayers() const;
  GraphEditor::InputShapes inputShapes() const;
  // Null for an input that has no range.
  const Shape* largestShape(size_t input) const;

  // With all edits so far; it may be empty.
  Impl& current();
  // The same for a forward, after which changes to lent blobs no longer count.
  Impl& loaded();
  // For setting inputs, whose ranks the added layers cannot be built without.
  Impl& withInputs();

  // The engine

  // Drops the engine unless the setting, a part of `options`, has that value already.
  template <class Setting>
  void set(Setting& setting, const std::type_identity_t<Setting>& value) {
    const Turns::Turn turn = takeTurn();
    if (setting == value) return;
    setting = value;
    dropEngine();
  }
  void applyPreferences();
  void dropEngine();

  // Made on first use, with the engine, which is what loads CUDA.
  ContextState& context();
  // The same, to compute these tensors now from the inputs that are set.
  ContextState& contextFor(const Names& names);
  const std::vector<Array>& runToHost(const Names& names);
  const std::vector<Array>& runWithHead(const Head& head, std::span<const float> parameters,
                                        const Names& names);
  // Runs on the inputs as they are set now, and calls `finish`, which must not throw, on another
  // thread. Blocks while too many runs are under way.
  using Finish = std::function<void(const std::vector<Array>&, const std::exception_ptr&)>;
  void runAsync(const Names& names, Device where, Finish finish);

  // For each input's shape as it is set, or else its optimal or declared one.
  PlanKey expectedKey(const Names& names);
  // The last run's plan; before the first, the expected one.
  Plan currentPlan();
  // Empty before the first run.
  std::vector<StepTime> profile();
  // The counts of events include those of earlier engines.
  PlanCacheStats cacheStats() const;

  LoadedModel model;
  Options options;
  Preferences preferences;
  GraphEditor editor;
  LayerHandles handles;
  std::mutex editing;  // a forward may build the graph while another thread shares it
  Turns turns;
  NetInputs inputs;

 private:
  // The engine is made by whichever of the networks that share it runs first.
  struct SharedEngine {
    std::mutex mutex;
    std::shared_ptr<EngineState> engine;
  };

  // Inputs and their shape ranges stay with their places in the list.
  void replaceGraph(std::shared_ptr<const Graph> other);
  std::shared_ptr<saker::Backend> loadGpu();
  void leaveParentsRunner();

  uint64_t graphsRevision_ = 0;
  uint64_t graphsLayerRevision_ = 0;
  bool isOutline_ = false;
  bool warnedOfNoGpu_ = false;
  PlanCacheStats earlierEngines_;
  std::shared_ptr<SharedEngine> shared_ = std::make_shared<SharedEngine>();
  std::shared_ptr<EngineState> engine_;
  std::atomic<bool> usesGpu_ = false;  // read before a turn begins
  std::unique_ptr<ContextState> context_;
  std::unique_ptr<AsyncRunner> asyncRunner_;
  uint32_t runnersForkDepth_ = 0;
};

}  // namespace saker::dnn
