// The registered types of custom layers, and how such a layer enters a graph.
#include "graph/custom_layer.hpp"

#include <algorithm>
#include <mutex>

#include "graph/ops/custom.hpp"

namespace saker {
namespace {

struct CustomTypes {
  std::mutex mutex;
  std::map<std::string, std::vector<CustomLayerMaker>, std::less<>> stacks;  // none is empty
};

CustomTypes& customTypes() {
  static CustomTypes types;
  return types;
}

}  // namespace

void pushCustomType(const std::string& type, CustomLayerMaker maker) {
  const std::lock_guard lock(customTypes().mutex);
  customTypes().stacks[type].push_back(std::move(maker));
}

void popCustomType(const std::string& type) {
  auto& [mutex, stacks] = customTypes();
  const std::lock_guard lock(mutex);
  const auto stack = stacks.find(type);
  if (stack == stacks.end()) return;
  stack->second.pop_back();
  if (stack->second.empty()) stacks.erase(stack);
}

CustomLayerMaker findCustomType(std::string_view type) {
  auto& [mutex, stacks] = customTypes();
  const std::lock_guard lock(mutex);
  const auto stack = stacks.find(type);
  return stack == stacks.end() ? CustomLayerMaker() : stack->second.back();
}

std::shared_ptr<CustomLayer> makeCustomLayer(const LayerDefinition& definition) {
  const CustomLayerMaker maker = findCustomType(definition.type);
  require(maker != nullptr, "the custom layer type '", definition.type,
          "' is not registered; call LayerFactory::registerLayer first");
  return maker(definition);
}

Values addCustomLayer(Builder& builder, std::shared_ptr<CustomLayer> layer, Values inputs,
                      size_t outputsRead) {
  for (ValueId& input : inputs) input = builder.cast(input, DType::Float32);
  ops::Custom op{std::move(layer), static_cast<int64_t>(outputsRead)};
  // Later layers need the ranks now, but a layer tells shapes only for sizes that are all known.
  for (const Shape& shape : op.layer->likelyOutputs(builder.graph(), inputs, op.outputsRead)) {
    op.ranks.push_back(rankOf(shape));
  }
  const auto hasRank = [&](ValueId input) { return builder.info(input).shape.has_value(); };
  const bool ranksAreKnown = std::ranges::all_of(inputs, hasRank);
  if (op.ranks.empty()) {
    op.ranks.assign(std::max<size_t>(outputsRead, 1),
                    ranksAreKnown && !inputs.empty() ? builder.rank(inputs[0]) : kUnknown);
  }
  if (!ranksAreKnown) std::ranges::fill(op.ranks, kUnknown);
  require(op.ranks.size() >= outputsRead, "the network reads ", outputsRead,
          " outputs, but getMemoryShapes gives ", op.ranks.size());
  return builder.addMany(op, std::move(inputs), op.ranks.size());
}

}  // namespace saker
