// A network as its user sees it: a model, and the inputs, layers and outputs that were added to it.
// Ids are the public ones: 0 for the inputs, then the model's layers, then the added ones.
#pragma once

#include "graph/custom_layer.hpp"

namespace saker {

class GraphEditor {
 public:
  struct Pin {
    int layer = 0;
    int output = 0;
    bool operator==(const Pin&) const = default;
  };
  using InputShapes = std::vector<std::optional<Shape>>;

  explicit GraphEditor(std::shared_ptr<const Graph> model);

  // The first rises with each edit, the second with all but those of inputs' names and shapes.
  uint64_t revision() const { return layerRevision_ + inputRevision_; }
  uint64_t layerRevision() const { return layerRevision_; }
  void touch() { ++layerRevision_; }  // for a change inside a custom layer

  // Entry i has the id i + 1.
  const std::vector<std::string>& layerNames() const { return layerNames_; }
  int lastId() const { return static_cast<int>(layerNames_.size()); }
  int idOf(std::string_view name) const;  // -1 for an unknown name
  void checkId(int id) const;
  std::string nameOf(int id) const;
  std::string typeOf(int id) const;  // as cv::dnn calls it
  std::vector<Pin> inputsOf(int id) const;
  // Null for a layer of the model.
  const LayerDefinition* definitionOf(int id) const;
  // Null for a built-in layer. An added layer is settled as one or the other by the first call.
  std::shared_ptr<CustomLayer> customOf(int id);
  // Of a built-in layer. One whose weights the file lacked has room for blobs, but none yet.
  std::vector<HostTensor> blobsOf(int id) const;
  size_t roomForBlobs(int id) const;

  std::vector<std::string> inputNames() const;
  // True of an added input until a shape is declared for it.
  bool takesAnyRank(size_t input) const;
  std::vector<std::string> outputNames() const;

  int addLayer(LayerDefinition definition);
  void connect(Pin from, int id, int input);
  int registerOutput(const std::string& name, Pin from);
  void nameInputs(const std::vector<std::string>& names);
  void declareInput(std::string_view name, const Shape& shape);
  // Of a built-in layer; undefined tensors leave a model's weights as they are.
  void setBlobs(int id, const std::vector<HostTensor>& blobs);

  // `given` has the shapes of the inputs, as far as they are set. Errors name the layer.
  std::shared_ptr<const Graph> build(const InputShapes& given);
  // Has the inputs but not the added layers, and cannot fail.
  std::shared_ptr<const Graph> outline() const;

 private:
  struct AddedInput {
    std::string name;
    std::optional<Shape> declared;
  };
  struct AddedLayer {
    LayerDefinition definition;
    std::map<int, Pin> inputs;
    std::optional<std::shared_ptr<CustomLayer>> custom;  // absent until it is settled
  };

  size_t firstAddedInput() const { return model_->inputs.size(); }
  int firstAddedId() const { return static_cast<int>(model_->layers.size()) + 1; }
  bool isAdded(int id) const { return id >= firstAddedId(); }
  AddedLayer& added(int id) { return added_[id - firstAddedId()]; }
  const AddedLayer& added(int id) const { return added_[id - firstAddedId()]; }
  std::vector<AddedInput> addedInputs() const;
  // By id: one past the last output that an added layer reads.
  std::vector<size_t> outputsRead() const;
  Graph& editModelsInputs();

  void addInputsTo(Graph& graph, const InputShapes& given) const;
  void addLayerTo(Graph& graph, int id, size_t outputsRead);
  void declareOutputsOf(Graph& graph) const;

  std::shared_ptr<const Graph> model_;
  std::map<int, std::shared_ptr<CustomLayer>> modelsCustoms_;
  std::vector<AddedInput> inputs_;
  std::vector<AddedLayer> added_;
  std::vector<std::string> registered_;
  std::vector<std::string> layerNames_;
  uint64_t layerRevision_ = 0;
  uint64_t inputRevision_ = 0;
};

// Warns of registered types that the model's layers have, but that did not replace them.
void warnOfIdleRegistrations(const Graph& model);

}  // namespace saker
