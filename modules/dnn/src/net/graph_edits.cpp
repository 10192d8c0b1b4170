// Renames tensors and inputs, and replaces weights.
#include "net/graph_edits.hpp"

#include <algorithm>

#include "core/exact_conversion.hpp"

namespace saker {

std::string unusedTensorName(const Graph& graph, std::string wanted) {
  while (graph.tensors.contains(wanted)) wanted += "_";
  return wanted;
}

void renameTensor(Graph& graph, const std::string& from, const std::string& to) {
  auto entry = graph.tensors.extract(from);
  entry.key() = entry.mapped().name = to;
  graph.tensors.insert(std::move(entry));
  for (SourceLayer& layer : graph.layers) {
    std::ranges::replace(layer.inputs, from, to);
    std::ranges::replace(layer.outputs, from, to);
  }
}

std::string tensorOfInput(const Graph& graph, size_t input) {
  const GraphPort& port = graph.inputs[input];
  const auto own = graph.tensors.find(port.name);
  if (own != graph.tensors.end() && own->second.value == port.value) return port.name;
  const auto isLayersOutput = [&](const std::string& name) {
    return std::ranges::any_of(graph.layers, [&](const SourceLayer& layer) {
      return std::ranges::count(layer.outputs, name) > 0;
    });
  };
  for (const auto& [name, tensor] : graph.tensors) {
    if (tensor.value == port.value && !isLayersOutput(name)) return name;
  }
  return {};
}

void renameInputs(Graph& graph, std::span<const std::string> names) {
  // In two rounds, since inputs may trade names.
  std::vector<std::string> tensors;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string tensor = tensorOfInput(graph, i);
    const bool stays =
        tensor.empty() || std::ranges::count(graph.outputs, tensor, &GraphPort::name) > 0;
    tensors.push_back(stays ? "" : unusedTensorName(graph, "renamed input"));
    if (!stays) renameTensor(graph, tensor, tensors.back());
  }
  for (size_t i = 0; i < names.size(); ++i) {
    graph.inputs[i].name = names[i];
    if (!tensors[i].empty()) renameTensor(graph, tensors[i], unusedTensorName(graph, names[i]));
  }
}

void replaceWeights(Graph& graph, LayerId layer, size_t index, const HostTensor& weights) {
  const ValueId old = graph.layers[layer].weights[index];
  const Shape shape = *graph.info(old).shape;
  require(weights.count() == elementCount(shape), "expected ", elementCount(shape),
          " elements for blob ", index, ", as in the shape ", shape, ", found the shape ",
          weights.shape());
  const TensorInfo fresh =
      TensorInfo::of(convertedExactly(weights, graph.info(old).type).reshaped(shape));
  std::erase_if(graph.inputs, [&](const GraphPort& input) { return input.value == old; });
  const auto isOwn = [&](const Node& node) {
    return !node.layers.empty() && node.layers[0] == layer;
  };
  const auto isOtherReader = [&](const Node& node) {
    return !isOwn(node) && std::ranges::count(node.inputs, old) > 0;
  };
  const auto isLayersOutput = [&](const std::string& name) {
    return graph.tensors.at(name).value == old;
  };
  if (std::ranges::none_of(graph.nodes, isOtherReader) ||
      std::ranges::any_of(graph.layers[layer].outputs, isLayersOutput)) {
    graph.values[old] = fresh;
    return;
  }
  const ValueId own = graph.layers[layer].weights[index] = graph.addValue(fresh);
  for (Node& node : graph.nodes) {
    if (isOwn(node)) std::ranges::replace(node.inputs, old, own);
  }
}

}  // namespace saker
