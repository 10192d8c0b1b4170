// Makes the graph of a model and of what was added to it.
#include <algorithm>

#include "import/built_in_layers.hpp"
#include "net/graph_editor.hpp"
#include "net/graph_edits.hpp"

namespace saker {
namespace {

constexpr size_t kUsualInputRank = 4;

std::string tensorAt(const Graph& graph, GraphEditor::Pin pin) {
  if (pin.layer == 0) {
    require(pin.output < std::ssize(graph.inputs), "it reads input ", pin.output,
            " of a network that has ", graph.inputs.size(), "; setInputsNames adds inputs");
    return tensorOfInput(graph, pin.output);
  }
  const SourceLayer& layer = graph.layers[pin.layer - 1];
  require(pin.output < std::ssize(layer.outputs), "it reads output ", pin.output, " of layer '",
          layer.name, "', which has ", layer.outputs.size());
  return layer.outputs[pin.output];
}

}  // namespace

void GraphEditor::addInputsTo(Graph& graph, const InputShapes& given) const {
  for (const auto& [name, declared] : addedInputs()) {
    const size_t index = graph.inputs.size();
    const std::optional<Shape> shape = declared || index >= given.size() ? declared : given[index];
    Builder(graph).addInput(unusedTensorName(graph, name), DType::Float32,
                            shape.value_or(Shape(kUsualInputRank, kUnknown)));
    graph.inputs.back().name = name;
  }
}

void GraphEditor::addLayerTo(Graph& graph, int id, size_t outputsRead) {
  const LayerDefinition& definition = added(id).definition;
  // The name is the layer's, as callers ask for its output by it.
  if (graph.tensors.contains(definition.name)) {
    renameTensor(graph, definition.name, unusedTensorName(graph, definition.name));
  }
  std::vector<std::string> tensors;
  Values inputs;
  for (const auto& [input, pin] : added(id).inputs) {
    require(input == std::ssize(inputs), "nothing is connected to its input ", inputs.size());
    tensors.push_back(tensorAt(graph, pin));
    inputs.push_back(graph.findTensor(tensors.back()).value);
  }
  Builder builder(graph);
  const LayerId layer = builder.beginLayer(definition.name, definition.type);
  graph.layers[layer].inputs = std::move(tensors);
  const std::shared_ptr<CustomLayer> custom = customOf(id);
  const Values outputs = custom ? addCustomLayer(builder, custom, inputs, outputsRead)
                                : addBuiltInLayer(graph, layer, definition, inputs, outputsRead);
  for (size_t i = 0; i < outputs.size(); ++i) {
    builder.nameTensor(
        i == 0 ? definition.name : unusedTensorName(graph, text(definition.name, ".", i)),
        outputs[i]);
  }
}

// The last is what a forward with no name gives: the last added layer, or else the model's own.
void GraphEditor::declareOutputsOf(Graph& graph) const {
  std::vector<std::string> names = outputNames();
  if (!added_.empty() || !model_->outputs.empty()) {
    const std::string last = added_.empty() ? model_->outputs.back().name : layerNames_.back();
    std::erase(names, last);
    names.push_back(last);
  }
  graph.outputs.clear();
  for (const std::string& name : names) {
    const auto own = std::ranges::find(model_->outputs, name, &GraphPort::name);
    if (own != model_->outputs.end()) {
      graph.outputs.push_back(*own);
      continue;
    }
    Builder builder(graph);
    if (!graph.tensors.contains(name)) builder.nameTensor(name, graph.findTensor(name).value);
    builder.addOutput(name);
  }
}

std::shared_ptr<const Graph> GraphEditor::outline() const {
  if (addedInputs().empty()) return model_;
  auto graph = std::make_shared<Graph>(*model_);
  addInputsTo(*graph, {});
  return graph;
}

std::shared_ptr<const Graph> GraphEditor::build(const InputShapes& given) {
  if (added_.empty() && registered_.empty() && inputs_.empty()) return model_;
  auto graph = std::make_shared<Graph>(*model_);
  addInputsTo(*graph, given);
  const std::vector<size_t> read = outputsRead();
  for (int id = firstAddedId(); id <= lastId(); ++id) {
    withContext([&] { return text("layer '", nameOf(id), "' (", typeOf(id), ")"); },
                [&] { addLayerTo(*graph, id, read[id]); });
  }
  declareOutputsOf(*graph);
  // Custom layers have tried the sizes that were given, but the graph takes any of that rank.
  const std::vector<AddedInput> inputs = addedInputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    GraphPort& port = graph->inputs[firstAddedInput() + i];
    if (!inputs[i].declared) std::ranges::fill(*port.declaredShape, kUnknown);
  }
  return graph;
}

}  // namespace saker
