// A rule's view of the graph.
#include "rewrite.hpp"

#include <algorithm>

#include "graph/ops/views.hpp"

namespace saker {

Rewrite::Rewrite(Graph& graph, std::vector<Node>& added, const Node& visited,
                 const PassState& state, const Compilation& compilation)
    : Builder(graph, added), node(visited), compilation(compilation), state_(state) {
  setLayers(node.layers);
}

HostTensor Rewrite::constantOf(ValueId value) const {
  return value == kNoValue ? HostTensor() : info(value).constant;
}

bool Rewrite::hasSettledParameters(const Node& of) const {
  for (size_t i = 0; i < of.inputs.size(); ++i) {
    if (of.op.signature().isParameter(i) && !isSettled(of.inputs[i])) return false;
  }
  return true;
}

bool Rewrite::sameShape(ValueId first, ValueId second) const {
  return isStatic(first) && info(first).shape == info(second).shape;
}

const Node* Rewrite::producer(ValueId value) const {
  if (value == kNoValue || static_cast<size_t>(value) >= state_.values.size()) return nullptr;
  const int index = state_.values[value].producer;
  if (index < 0 || !state_.kept[index]) return nullptr;
  const Node& found = *state_.kept[index];
  return compilation.isForcedToCpu(found) == compilation.isForcedToCpu(node) ? &found : nullptr;
}

const Node* Rewrite::soleProducer(ValueId value) const {
  const Node* found = producer(value);
  return found != nullptr && found->outputs.size() == 1 && usesOf(value) == 1 ? found : nullptr;
}

void Rewrite::standFor(const std::vector<const Node*>& nodes) {
  std::vector<LayerId> layers;
  for (const Node* each : nodes) {
    const auto before = static_cast<std::ptrdiff_t>(layers.size());
    for (const LayerId layer : each->layers) {
      const auto end = layers.begin() + before;
      if (std::find(layers.begin(), end, layer) == end) layers.push_back(layer);
    }
  }
  setLayers(std::move(layers));
}

bool Rewrite::alsoReplace(ValueId old, ValueId fresh) {
  if (state_.values[old].readEarlier) return false;
  further_.emplace_back(old, fresh);
  return true;
}

ValueId Rewrite::reshapeTo(ValueId value, const Shape& shape) {
  return add(ops::Reshape{true}, {value, ints(shape)});
}

}  // namespace saker
