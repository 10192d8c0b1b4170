// Lets nodes that read the same values share their work. Neither is the other's producer, so these
// look at the whole graph.
#include <algorithm>
#include <unordered_map>

#include "graph/ops/attention.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/sampling.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// In channels. Each part of a merged result then starts on 16 bytes, as kernels wish.
constexpr int64_t kSiblingAlignment = 8;

// By value: whether all that reads it, through views, multiplies or samples it. Those readers take
// any gaps between rows, and want it stored alike. A concat or an output would need a copy of a
// slice.
std::vector<bool> onlyMultiplied(const Graph& graph) {
  std::vector<bool> result(graph.values.size(), true);
  for (const GraphPort& output : graph.outputs) result[output.value] = false;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool passesOn = isViewOp(node->op) &&
                          std::ranges::all_of(node->outputs, [&](ValueId v) { return result[v]; });
    const size_t factors =
        node->op.is<ops::Attention>() || node->op.is<ops::LinearAttention>() ? ops::Attention::kMask
        : passesOn || ops::epilogueOf(node->op) != nullptr || node->op.is<ops::GridSample>() ? 1
                                                                                             : 0;
    for (size_t i = factors; i < node->inputs.size(); ++i) {
      if (node->inputs[i] != kNoValue) result[node->inputs[i]] = false;
    }
  }
  return result;
}

// Of the weights, and of the result, along which siblings lie side by side.
struct SiblingAxes {
  int weights;
  int result;
};

SiblingAxes siblingAxesOf(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Conv>()) return {0, 1};
  return {1, rankOf(*graph.info(node.outputs[0]).shape) - 1};
}

// Equal for the layers that can become one. Empty for a node that has no siblings.
std::string siblingKeyOf(const Graph& graph, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  if (conv != nullptr ? conv->groups != 1 : !node.op.is<ops::MatMul>()) return {};
  const HostTensor& weights = graph.info(node.inputs[ops::kWeights]).constant;
  const ValueId bias = node.input(ops::kBias);
  if (node.inputs.size() > ops::kBias + 1 || !weights || (conv == nullptr && weights.rank() != 2) ||
      (bias != kNoValue && !graph.info(bias).constant) || !graph.info(node.outputs[0]).isStatic()) {
    return {};
  }
  Shape shape = weights.shape();
  int64_t& channels = shape[siblingAxesOf(graph, node).weights];
  if (channels % kSiblingAlignment != 0) return {};
  channels = 0;
  return text(node.inputs[ops::kData], " ", node.op.key(), shape, bias != kNoValue);
}

// Appends one layer for all of the siblings, and the slices that stand for their results.
void appendMerged(Graph& graph, const std::vector<Node>& siblings) {
  const Node& first = siblings.front();
  const SiblingAxes axes = siblingAxesOf(graph, first);
  Values weights;
  Values biases;
  std::vector<LayerId> layers;
  for (const Node& sibling : siblings) {
    weights.push_back(sibling.inputs[ops::kWeights]);
    biases.push_back(sibling.input(ops::kBias));
    for (const LayerId layer : sibling.layers) {
      if (std::ranges::find(layers, layer) == layers.end()) layers.push_back(layer);
    }
  }
  Builder builder(graph);
  builder.setLayers(std::move(layers));
  const ValueId bias = biases.front() != kNoValue ? builder.concat(biases, 0) : kNoValue;
  const ValueId whole = builder.add(
      first.op, {first.inputs[ops::kData], builder.concat(weights, axes.weights), bias});
  int64_t start = 0;
  for (const Node& sibling : siblings) {
    const int64_t end = start + builder.shape(sibling.outputs[0])[axes.result];
    builder.setLayers(sibling.layers);
    builder.slice(whole, axes.result, start, end);
    graph.nodes.back().outputs = sibling.outputs;
    start = end;
  }
}

}  // namespace

// One launch in place of several, which reads the input once.
bool mergeSiblings(Graph& graph, Compilation& compilation) {
  if (compilation.gpu == nullptr) return false;
  const std::vector<bool> multiplied = onlyMultiplied(graph);
  std::vector<std::vector<Node>> families;  // a node with no siblings is a family too
  std::unordered_map<std::string, size_t> numbers;
  const size_t count = graph.nodes.size();
  for (Node& node : graph.nodes) {
    const bool mayMerge = multiplied[node.outputs[0]] && !compilation.isForcedToCpu(node);
    std::string key = mayMerge ? siblingKeyOf(graph, node) : "";
    if (!key.empty()) key += nameOf(compilation.precisionOf(node));
    const size_t number =
        key.empty() ? families.size() : numbers.try_emplace(key, families.size()).first->second;
    if (number == families.size()) families.emplace_back();
    families[number].push_back(std::move(node));
  }
  graph.nodes.clear();
  for (std::vector<Node>& family : families) {
    if (family.size() > 1) {
      appendMerged(graph, family);
    } else {
      graph.nodes.push_back(std::move(family.front()));
    }
  }
  return families.size() < count;
}

// A densely connected block joins all features so far, again after each layer. If each concat has
// the one before as its first part, they all lie in the last one's memory, and nothing is copied.
bool nestConcats(Graph& graph, Compilation& /*compilation*/) {
  std::map<std::pair<int, Values>, ValueId> joined;  // by axis and parts
  bool nested = false;
  for (Node& node : graph.nodes) {
    const auto* concat = node.op.as<ops::Concat>();
    if (concat == nullptr || !graph.info(node.outputs[0]).isStatic()) continue;
    const int axis = normalizeAxis(concat->axis, rankOf(*graph.info(node.outputs[0]).shape));
    const Values parts = node.inputs;
    for (const bool atFront : {true, false}) {
      const auto first = parts.begin() + (atFront ? 0 : 1);
      const auto earlier = joined.find({axis, Values(first, first + std::ssize(parts) - 1)});
      if (earlier == joined.end()) continue;
      node.inputs =
          atFront ? Values{earlier->second, parts.back()} : Values{parts.front(), earlier->second};
      nested = true;
      break;
    }
    joined.try_emplace({axis, parts}, node.outputs[0]);
  }
  return nested;
}

}  // namespace saker::rules
