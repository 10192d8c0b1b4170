// Net: the shapes, the arithmetic and the memory of its layers, without running them.
#include <numeric>

#include "compile/value_shapes.hpp"
#include "cpu/cpu.hpp"
#include "layers/hosted_layer.hpp"
#include "layers/layer_operations.hpp"
#include "layers/layer_params.hpp"
#include "net/net_impl.hpp"

namespace saker::dnn {
namespace {

// A network's layers, by id, for one set of input shapes.
class Survey {
 public:
  Survey(GraphEditor& editor, GraphEditor::InputShapes inputs, const std::vector<MatShape>& given)
      : editor_(editor) {
    inputs.resize(editor.inputNames().size());
    require(given.size() <= inputs.size(), "found ", given.size(), " shapes for ", inputs.size(),
            " inputs");
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i].empty()) inputs[i] = knownShapeOf(given[i]);
    }
    graph_ = editor.build(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const GraphPort& port = graph_->inputs[i];
      if (!inputs[i]) inputs[i] = defaultShape(port);
      require(inputs[i] || i > 0, "input '", port.name,
              "' has no shape: pass one or set the input");
      if (!inputs[i] || !port.declaredShape) continue;
      require(inputs[i]->size() == port.declaredShape->size(), "input '", port.name,
              "' has the shape ", *inputs[i], ", expected ", *port.declaredShape);
    }
    ConstantFolder folder(cpu::evaluate);
    values_ = inferValues(*graph_, inputs, folder);
    describeLayers();
  }

  int lastId() const { return editor_.lastId(); }
  const SizedLayer& layer(int id) const {
    editor_.checkId(id);
    return layers_[id];
  }

  int64_t operations(int id) const {
    const SizedLayer& sized = layer(id);
    const auto custom = editor_.customOf(id);
    if (!custom) return operationsOfLayer(sized, values_);
    if (!std::ranges::all_of(sized.inputs, isKnown)) return 0;
    return HostedLayer::of(*custom).operationsFor(matShapesOf(sized.inputs),
                                                  matShapesOf(sized.outputs));
  }

  size_t weightBytes(int id) const {
    const auto custom = editor_.customOf(id);
    size_t bytes = 0;
    for (const auto& blob : custom ? custom->definition().blobs : editor_.blobsOf(id)) {
      bytes += blob.bytes();
    }
    return bytes;
  }

  size_t outputBytes(int id) const {
    size_t bytes = 0;
    for (const Shape& shape : layer(id).outputs) bytes += knownElements(shape) * sizeof(float);
    return bytes;
  }

 private:
  Shape shapeOf(ValueId value) const { return values_[value].shape.value_or(Shape{kUnknown}); }

  std::vector<Shape> shapesOf(const Names& tensors) const {
    std::vector<Shape> shapes;
    for (const std::string& name : tensors)
      shapes.push_back(shapeOf(graph_->findTensor(name).value));
    return shapes;
  }

  void describeLayers() {
    std::vector<Shape> inputs;
    for (const GraphPort& input : graph_->inputs) inputs.push_back(shapeOf(input.value));
    layers_.push_back({editor_.typeOf(0), inputs, inputs});
    for (const SourceLayer& source : graph_->layers) {
      layers_.push_back({editor_.typeOf(static_cast<int>(layers_.size())), shapesOf(source.inputs),
                         shapesOf(source.outputs)});
    }
    for (const Node& node : graph_->nodes) {
      if (!node.layers.empty()) layers_[node.layers[0] + 1].nodes.push_back(&node);
    }
  }

  GraphEditor& editor_;
  std::shared_ptr<const Graph> graph_;
  std::deque<TensorInfo> values_;
  std::vector<SizedLayer> layers_;
};

// Net::Impl is private, so its type is deduced.
Survey surveyOf(auto& net, const std::vector<MatShape>& shapes) {
  const std::lock_guard lock(net.editing);
  net.requireLayers();
  net.handles.adoptChanges(net.editor);
  return {net.editor, net.inputShapes(), shapes};
}

using MatShapes = std::vector<MatShape>;

}  // namespace

void Net::getLayersShapes(const MatShapes& netInputShapes, std::vector<int>& layersIds,
                          std::vector<MatShapes>& inLayersShapes,
                          std::vector<MatShapes>& outLayersShapes) const {
  const Survey survey = surveyOf(*impl_, netInputShapes);
  layersIds.clear();
  inLayersShapes.clear();
  outLayersShapes.clear();
  for (int id = 0; id <= survey.lastId(); ++id) {
    layersIds.push_back(id);
    inLayersShapes.push_back(matShapesOf(survey.layer(id).inputs));
    outLayersShapes.push_back(matShapesOf(survey.layer(id).outputs));
  }
}

void Net::getLayersShapes(const MatShape& netInputShape, std::vector<int>& layersIds,
                          std::vector<MatShapes>& inLayersShapes,
                          std::vector<MatShapes>& outLayersShapes) const {
  getLayersShapes(MatShapes{netInputShape}, layersIds, inLayersShapes, outLayersShapes);
}

void Net::getLayerShapes(const MatShapes& netInputShapes, int layerId, MatShapes& inLayerShapes,
                         MatShapes& outLayerShapes) const {
  const Survey survey = surveyOf(*impl_, netInputShapes);
  inLayerShapes = matShapesOf(survey.layer(layerId).inputs);
  outLayerShapes = matShapesOf(survey.layer(layerId).outputs);
}

void Net::getLayerShapes(const MatShape& netInputShape, int layerId, MatShapes& inLayerShapes,
                         MatShapes& outLayerShapes) const {
  getLayerShapes(MatShapes{netInputShape}, layerId, inLayerShapes, outLayerShapes);
}

int64_t Net::getFLOPS(const MatShapes& netInputShapes) const {
  const Survey survey = surveyOf(*impl_, netInputShapes);
  int64_t operations = 0;
  for (int id = 1; id <= survey.lastId(); ++id) operations += survey.operations(id);
  return operations;
}

int64_t Net::getFLOPS(const MatShape& netInputShape) const {
  return getFLOPS(MatShapes{netInputShape});
}

int64_t Net::getFLOPS(int layerId, const MatShapes& netInputShapes) const {
  return surveyOf(*impl_, netInputShapes).operations(layerId);
}

int64_t Net::getFLOPS(int layerId, const MatShape& netInputShape) const {
  return getFLOPS(layerId, MatShapes{netInputShape});
}

void Net::getMemoryConsumption(const MatShapes& netInputShapes, std::vector<int>& layerIds,
                               std::vector<size_t>& weights, std::vector<size_t>& blobs) const {
  const Survey survey = surveyOf(*impl_, netInputShapes);
  layerIds.clear();
  weights.clear();
  blobs.clear();
  for (int id = 0; id <= survey.lastId(); ++id) {
    layerIds.push_back(id);
    weights.push_back(survey.weightBytes(id));
    blobs.push_back(survey.outputBytes(id));
  }
}

void Net::getMemoryConsumption(const MatShape& netInputShape, std::vector<int>& layerIds,
                               std::vector<size_t>& weights, std::vector<size_t>& blobs) const {
  getMemoryConsumption(MatShapes{netInputShape}, layerIds, weights, blobs);
}

void Net::getMemoryConsumption(const MatShapes& netInputShapes, size_t& weights,
                               size_t& blobs) const {
  std::vector<int> ids;
  std::vector<size_t> eachWeights;
  std::vector<size_t> eachBlobs;
  getMemoryConsumption(netInputShapes, ids, eachWeights, eachBlobs);
  weights = std::accumulate(eachWeights.begin(), eachWeights.end(), size_t{0});
  blobs = std::accumulate(eachBlobs.begin(), eachBlobs.end(), size_t{0});
}

void Net::getMemoryConsumption(const MatShape& netInputShape, size_t& weights,
                               size_t& blobs) const {
  getMemoryConsumption(MatShapes{netInputShape}, weights, blobs);
}

void Net::getMemoryConsumption(int layerId, const MatShapes& netInputShapes, size_t& weights,
                               size_t& blobs) const {
  const Survey survey = surveyOf(*impl_, netInputShapes);
  blobs = survey.outputBytes(layerId);
  weights = survey.weightBytes(layerId);
}

void Net::getMemoryConsumption(int layerId, const MatShape& netInputShape, size_t& weights,
                               size_t& blobs) const {
  getMemoryConsumption(layerId, MatShapes{netInputShape}, weights, blobs);
}

}  // namespace saker::dnn
