// Layers whose code is the user's, and the types that are registered for them.
#pragma once

#include <functional>

#include "graph/builder.hpp"

namespace saker {

// At most one of the lists has values.
struct LayerSetting {
  std::string key;
  Ints integers;
  std::vector<double> reals;
  std::vector<std::string> words;
  SAKER_FIELDS(key, integers, reals, words)
};

// A layer as cv::dnn describes one.
struct LayerDefinition {
  std::string name;
  std::string type;
  std::vector<LayerSetting> settings;
  std::vector<HostTensor> blobs;  // an empty one is undefined
};

// Threads and plans share it. Its tensors are dense Float32.
class CustomLayer {
 public:
  enum class GpuUse : uint8_t {
    None,
    Direct,    // queue() must be called in every run
    Recorded,  // what it queues may be recorded and replayed
  };
  // What decides the shapes of its results.
  struct Use {
    std::vector<Shape> inputs;
    int64_t outputsRead = 0;
    bool operator==(const Use&) const = default;
  };
  struct Shapes {
    std::vector<Shape> outputs;
    std::vector<Shape> scratch;
  };
  // The tensors hold device addresses.
  struct GpuCall {
    std::vector<HostTensor> inputs;
    std::vector<HostTensor> outputs;
    std::vector<HostTensor> scratch;
    int deviceIndex = 0;
    void* stream = nullptr;
  };

  virtual ~CustomLayer() = default;

  virtual LayerDefinition definition() const = 0;
  virtual GpuUse gpuUse() const = 0;
  virtual Shapes shapesFor(const Use& use) const = 0;
  // The outputs for the sizes that `graph` declares, or else for made-up ones. Empty if the layer
  // takes neither.
  virtual std::vector<Shape> likelyOutputs(const Graph& graph, const Values& inputs,
                                           int64_t outputsRead) const = 0;

  // Gets ready for these shapes, which run() and queue() also do where they find others.
  virtual void prepare(const Use& use) = 0;
  virtual void run(std::span<const HostTensor> inputs, std::span<const HostTensor> outputs,
                   int64_t outputsRead) = 0;
  virtual void queue(const GpuCall& call, int64_t outputsRead) = 0;
};

using CustomLayerMaker = std::function<std::shared_ptr<CustomLayer>(const LayerDefinition&)>;

// The process has a stack of makers for each type.
void pushCustomType(const std::string& type, CustomLayerMaker maker);
void popCustomType(const std::string& type);
// Empty for a type that has none.
CustomLayerMaker findCustomType(std::string_view type);
// Fails for a type that has none.
std::shared_ptr<CustomLayer> makeCustomLayer(const LayerDefinition& definition);

// Gives all of its outputs, which are at least `outputsRead`. Inputs are cast to Float32.
Values addCustomLayer(Builder& builder, std::shared_ptr<CustomLayer> layer, Values inputs,
                      size_t outputsRead);

}  // namespace saker
