// What stands behind a Net: a graph, its settings and inputs, and the context made from them.
#pragma once

#include "dnn/staged_input.hpp"
#include "dnn/turns.hpp"
#include "runtime/context_impl.hpp"
#include "runtime/tuning_record.hpp"

namespace saker {

class AsyncRunner;

struct NetSettings {
  Device device = Device::Cpu;  // the one asked for
  CompileOptions options;       // the precision is the GPU's: the CPU computes in float32
  std::string cacheDir;
  int deviceIndex = 0;
  bool winograd = true;  // on the CPU
  size_t mostPlans = kUsualMostPlans;
  std::shared_ptr<const Progress> progress;  // null for the log

  bool operator==(const NetSettings&) const = default;
};

using Names = std::vector<std::string>;

// Nodes that follow a network's own and run in one plan with them.
struct Head {
  std::string key;  // equal for those that append the same
  // May add one float32 input, which comes last.
  std::function<void(Graph&)> append;
};

class Network {
 public:
  explicit Network(Graph graph);
  // The same weights, plans and settings for another thread, with no inputs set. It reads nothing
  // that a run changes.
  Network(const Network& other);
  Network& operator=(const Network&) = delete;
  ~Network();

  const Graph& graph() const { return *graph_; }
  const std::shared_ptr<const Graph>& sharedGraph() const { return graph_; }
  // Drops the context, as a change of settings does. Inputs and their shape ranges stay with their
  // places in the list.
  void replaceGraph(std::shared_ptr<const Graph> graph);
  // Absent for an input that is not set.
  std::optional<Shape> inputShape(size_t index) const;
  const Names& declaredOutputs() const { return declaredOutputs_; }
  const std::string& orLastOutput(const std::string& name) const;
  // The first input for an empty name.
  size_t inputIndex(std::string_view name) const;

  // For the length of each call that sets an input, runs, or changes a setting. Also fails if a
  // fork has left the network unusable.
  [[nodiscard]] Turns::Turn takeTurn();
  Turns& turns() { return turns_; }

  const NetSettings& settings() const { return settings_; }
  // A change drops the context and keeps the inputs.
  void configure(const NetSettings& settings);

  // Host memory of the network's own for an input, which the caller fills. It stays at its address
  // while it is large enough and no asynchronous run reads it.
  void* stageInput(size_t index, DType type, const Shape& shape);
  // The same for the pixels of the images on the host, which each run makes the input from.
  void* stageImages(size_t index, DType type, const Shape& shape, Images images);
  // Each run reads the caller's array.
  void shareInput(size_t index, const Array& array);

  // As ContextImpl::run, on the inputs that are set.
  void run(const Names& names, Device where, std::vector<Array>& outputs);
  // As ContextImpl::queue.
  void queue(const Names& names, std::vector<Array>& outputs, void* callersStream);
  // Runs on the inputs as they are set now, and calls `finish`, which must not throw, on another
  // thread. Blocks while too many runs are under way.
  using Finish = std::function<void(const std::vector<Array>&, const std::exception_ptr&)>;
  void runAsync(const Names& names, Device where, Finish finish);
  // Into host arrays that are kept for the next run with these names.
  const std::vector<Array>& runToHost(const Names& names);
  // The same for tensors of the extended graph. `parameters` fill the input that it adds.
  const std::vector<Array>& runWithHead(const Head& head, std::span<const float> parameters,
                                        const Names& names);

  // Builds the plan for each input's optimal shape, or else the one that is set or declared.
  void prepare(const Names& names);
  // What tuning has found for this network under any settings, and what it consults first.
  TuningRecord& tuning() { return *tuning_; }

  // Both are made on first use, which is what loads CUDA.
  EngineImpl& engine();
  ContextImpl& context();

  // The last run's plan; before the first, the one for the inputs set or declared.
  Plan currentPlan();
  // A plan for the device asked for, whether it is there or not.
  Plan planWithoutDevice(const PlanKey& key) const;
  std::vector<StepTime> profile();
  // The counts of events include those under earlier settings.
  EngineCounters counters() const;

 private:
  // The engine is made by whichever of the networks that share it runs first.
  struct SharedEngine {
    std::mutex mutex;
    std::shared_ptr<EngineImpl> engine;
    std::map<std::string, std::shared_ptr<EngineImpl>> extended;  // by the extension's key
  };
  struct HeadContext {
    std::unique_ptr<ContextImpl> context;
    Array parameters;
    std::vector<Array> inputs;
    std::map<Names, std::vector<Array>> outputs;
  };

  EngineSetup setupFor(Device device) const;
  std::shared_ptr<Backend> loadGpu();
  std::shared_ptr<EngineImpl> sharedEngine();
  std::shared_ptr<EngineImpl> engineWithHead(const Head& head);
  void start();
  void leaveParentsRunner();
  void dropContext();
  void checkDevices(Device where);
  PlanKey expectedKey(const Names& names) const;

  std::shared_ptr<const Graph> graph_;
  Names declaredOutputs_;
  NetSettings settings_;
  std::shared_ptr<TuningRecord> tuning_ = std::make_shared<TuningRecord>();
  bool warnedOfNoGpu_ = false;
  EngineCounters earlierEngines_;
  std::shared_ptr<SharedEngine> shared_ = std::make_shared<SharedEngine>();
  Turns turns_;

  std::shared_ptr<EngineImpl> engine_;
  std::atomic<bool> usesGpu_ = false;  // read before a turn begins
  std::unique_ptr<ContextImpl> context_;
  std::vector<Array> inputs_;
  std::vector<StagedInput> staged_;
  std::map<Names, std::vector<Array>> hostOutputs_;
  std::map<std::string, HeadContext> extended_;
  ContextImpl* lastExtended_ = nullptr;  // null if the last run was not of an extended graph
  std::unique_ptr<AsyncRunner> asyncRunner_;
  uint32_t runnersForkDepth_ = 0;
};

// The declared shape, with 1 for an open batch size; absent if anything else is open.
std::optional<Shape> defaultShape(const GraphPort& input);

}  // namespace saker
