// The part of a model whose error can be measured.
#include "measured_part.hpp"

#include <algorithm>

#include "graph/ops/control.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"

namespace saker::calibration {
namespace {

// What rounding in a layer can do to a value.
enum class Effect : uint8_t { None, Smooth, Abrupt };

bool decidesByValue(const Op& op) {
  return op.is<ops::DetectionOutput>() || op.is<ops::NonMaxSuppression>() || op.is<ops::TopK>() ||
         op.is<ops::ArgReduce>() || op.is<ops::NonZero>() || op.is<ops::Unique>() ||
         op.is<ops::If>() || op.is<ops::Loop>();
}

bool isLinear(const Op& op) { return ops::epilogueOf(op) != nullptr; }

Effect effectOn(const Node& node, const std::vector<Effect>& effects) {
  Effect effect = isLinear(node.op) ? Effect::Smooth : Effect::None;
  for (const ValueId input : node.inputs) {
    if (input != kNoValue) effect = std::max(effect, effects[input]);
  }
  if (effect != Effect::Smooth) return effect;
  if (node.op.is<ops::ShapeOf>()) return Effect::None;
  return decidesByValue(node.op) ? Effect::Abrupt : effect;
}

}  // namespace

MeasuredPart measuredPartOf(const Graph& graph) {
  MeasuredPart part{graph};
  std::vector<GraphPort>& outputs = part.graph.outputs;
  std::vector<Effect> effects(graph.values.size());
  for (const Node& node : graph.nodes) {
    const Effect effect = effectOn(node, effects);
    for (const ValueId output : node.outputs) effects[output] = effect;
    if (effect != Effect::Abrupt) continue;
    if (isLinear(node.op) && !node.layers.empty()) part.layersBeyond.push_back(node.layers[0]);
    for (const ValueId input : node.inputs) {
      if (input != kNoValue && effects[input] == Effect::Smooth &&
          graph.info(input).type == DType::Float32 &&
          std::ranges::count(outputs, input, &GraphPort::value) == 0) {
        outputs.push_back({"", input});
      }
    }
  }
  std::erase_if(outputs,
                [&](const GraphPort& port) { return effects[port.value] == Effect::Abrupt; });
  if (outputs.empty()) return {graph};
  for (size_t number = 0; number < outputs.size(); ++number) outputs[number].name = text(number);
  return part;
}

}  // namespace saker::calibration
