// Starts from the choice of each box's best class, which is the first thing that follows the head.
#include "decoders/exported_suppression.hpp"

#include <algorithm>

#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/views.hpp"
#include "vision/detector_layout.hpp"

namespace saker::tasks {
namespace {

std::optional<float> numberIn(const Graph& graph, ValueId value) {
  if (value == kNoValue) return {};
  const HostTensor& constant = graph.info(value).constant;
  if (constant && constant.count() == 1 && isFloat(constant.type()))
    return static_cast<float>(constant.toScalar());
  const Node* node = nodeThatWrites(graph, value);
  return node != nullptr && isReshapeOp(node->op) ? numberIn(graph, node->inputs[0]) : std::nullopt;
}

Function functionOf(const Node& node) {
  const auto* elementwise = node.op.as<ops::Elementwise>();
  return elementwise != nullptr ? elementwise->program.result().function : Function::Input;
}

// Of `x > number` or `x >= number`.
std::optional<float> lowerBoundIn(const Graph& graph, const Node& node) {
  const bool compares =
      functionOf(node) == Function::Less || functionOf(node) == Function::LessOrEqual;
  return compares ? numberIn(graph, node.inputs[0]) : std::nullopt;
}

// By value: whether its elements, and not only its shape or their order, come from the source's.
std::vector<bool> madeFrom(const Graph& graph, ValueId source,
                           const std::function<bool(const Node&)>& passes) {
  std::vector<bool> reached(graph.values.size());
  reached[source] = true;
  for (const Node& node : graph.nodes) {
    if (node.op.is<ops::ShapeOf>() || !passes(node)) continue;
    const bool takesIndices = node.op.is<ops::Gather>() || node.op.is<ops::GatherND>() ||
                              node.op.is<ops::GatherElements>() || node.op.is<ops::ScatterND>();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue || !reached[node.inputs[i]]) continue;
      if (node.op.signature().isParameter(i) || (takesIndices && i == 1)) continue;
      for (const ValueId output : node.outputs) reached[output] = true;
    }
  }
  return reached;
}

// Some versions turn centres into corners on the way. The best scores are computed on too.
bool changesBoxes(const Graph& graph, ValueId table, ValueId output) {
  const auto holdsBoxes = [](const Node& node) {
    return !node.op.is<ops::Reduce>() && !node.op.is<ops::ArgReduce>();
  };
  const std::vector<bool> boxes = madeFrom(graph, table, holdsBoxes);
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const bool adds = functionOf(node) == Function::Add || functionOf(node) == Function::Sub;
    return adds && boxes[node.outputs[0]] && madeFrom(graph, node.outputs[0], holdsBoxes)[output];
  });
}

}  // namespace

std::optional<ExportedSuppression> findExportedSuppression(const Graph& graph,
                                                           const std::string& output) {
  const auto best = std::ranges::find_if(graph.nodes, &Op::is<ops::ArgReduce>, &Node::op);
  if (best == graph.nodes.end()) return {};
  const Node* turn = nodeThatWrites(graph, best->inputs[0]);
  while (turn != nullptr && !turn->op.is<ops::Transpose>() &&
         (isViewOp(turn->op) || turn->op.is<ops::Concat>())) {
    turn = nodeThatWrites(graph, turn->inputs[0]);
  }
  if (turn == nullptr || !turn->op.is<ops::Transpose>()) return {};
  const ValueId table = turn->inputs[0];
  const auto named =
      std::ranges::find(graph.tensors, table, [](const auto& each) { return each.second.value; });
  if (named == graph.tensors.end() || changesBoxes(graph, table, graph.findTensor(output).value))
    return {};

  // The scores are compared first. Oriented boxes then have their overlaps compared.
  const auto any = [](const Node& /*node*/) { return true; };
  const std::vector<bool> fromClasses = madeFrom(graph, best->outputs[0], any);
  const std::vector<bool> fromTable = madeFrom(graph, table, any);
  std::optional<float> leastScore;
  for (const Node& node : graph.nodes) {
    if (node.outputs.empty() || !fromTable[node.outputs[0]]) continue;
    const bool suppresses = node.op.is<ops::NonMaxSuppression>();
    const auto bound = suppresses ? numberIn(graph, node.input(3)) : lowerBoundIn(graph, node);
    if (!bound) continue;
    if (leastScore)
      return {{named->first, *leastScore, *bound, !fromClasses[node.inputs[suppresses ? 0 : 1]]}};
    if (suppresses) break;
    leastScore = bound;
  }
  return {};
}

}  // namespace saker::tasks
