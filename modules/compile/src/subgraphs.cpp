// Plans for the graphs inside If and Loop. Each is compiled once, for whatever sizes are unknown.
#include "graph/ops/control.hpp"
#include "placed_graph.hpp"

namespace saker {
namespace {

// `leading` places the subgraph's first inputs, which keep the shapes that it declares. The others
// are the node's last inputs, with all that is known of them.
std::shared_ptr<const Plan> planInside(Graph graph, std::vector<InputPlace> leading,
                                       const PlacedGraph& outer, const PlacedNode& node,
                                       Compilation& compilation) {
  for (size_t i = leading.size(); i < graph.inputs.size(); ++i) {
    const ValueId value = node.inputs[node.inputs.size() - graph.inputs.size() + i];
    graph.values[graph.inputs[i].value] = outer.info(value);
    leading.push_back({outer.values[value].device, true, outer.values[value].isShape});
  }
  for (std::vector<GraphPort>* ports : {&graph.inputs, &graph.outputs}) {
    for (GraphPort& port : *ports) port.storedType = computedAs(port.storedType);
  }
  return std::make_shared<const Plan>(planGraph(std::move(graph), leading, compilation));
}

}  // namespace

std::vector<std::shared_ptr<const Plan>> planSubgraphs(const PlacedGraph& placed,
                                                       const PlacedNode& node,
                                                       Compilation& compilation) {
  if (const auto* choice = node.op.as<ops::If>()) {
    return {planInside(*choice->thenBranch, {}, placed, node, compilation),
            planInside(*choice->elseBranch, {}, placed, node, compilation)};
  }
  const auto* loop = node.op.as<ops::Loop>();
  if (loop == nullptr) return {};
  // The executor gives the iteration and the condition on the host, as one element each.
  Graph body = *loop->body;
  for (const size_t i : {0, 1}) {
    std::optional<Shape>& shape = body.values[body.inputs[i].value].shape;
    shape = Shape(shape ? shape->size() : 0, 1);
  }
  std::vector<InputPlace> leading(2, {Device::Cpu, true, true});
  leading.resize(2 + loop->carried, {placed.mainDevice, true, false});
  return {planInside(std::move(body), std::move(leading), placed, node, compilation)};
}

}  // namespace saker
