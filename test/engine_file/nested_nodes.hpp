// Reaches the nodes inside If and Loop.
#pragma once

#include "graph/ops/control.hpp"

namespace saker::test {

inline std::vector<const Graph*> subgraphsOf(const Op& op) {
  if (const auto* choice = op.as<ops::If>()) {
    return {choice->thenBranch.get(), choice->elseBranch.get()};
  }
  if (const auto* loop = op.as<ops::Loop>()) return {loop->body.get()};
  return {};
}

inline std::vector<const Node*> nestedNodes(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes) {
    nodes.push_back(&node);
    for (const Graph* subgraph : subgraphsOf(node.op)) {
      const std::vector<const Node*> inner = nestedNodes(*subgraph);
      nodes.insert(nodes.end(), inner.begin(), inner.end());
    }
  }
  return nodes;
}

}  // namespace saker::test
