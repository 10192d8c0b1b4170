// Finds the writers and readers of a TensorFlow graph's values.
#include "tensorflow/wiring.hpp"

#include "tensorflow/lowering.hpp"

namespace saker::tensorflow {

// Text graphs that are made by scripts repeat a constant now and then.
std::map<std::string, NodeDef*> indexByName(NodeDefs& nodes) {
  std::map<std::string, NodeDef*> byName;
  for (NodeDef& node : nodes) {
    const auto [first, isNew] = byName.emplace(node.name, &node);
    require(isNew || (node.op == "Const" && first->second->op == "Const"), "two nodes are named '",
            node.name, "'");
  }
  return byName;
}

Wiring::Wiring(NodeDefs& nodes) : byName_(indexByName(nodes)) {
  for (NodeDef& node : nodes) {
    readers_.try_emplace(&node);
    for (const Source& source : node.inputs) {
      if (!byName_.contains(source.node)) {
        fail(node.describe(), " reads '", source.node, "', which is not in the graph");
      }
      readers_[&writer(source)].push_back(&node);
    }
  }
}

NodeDef* Wiring::find(const std::string& name) const {
  const auto found = byName_.find(name);
  return found == byName_.end() ? nullptr : found->second;
}

Source Wiring::computedAt(Source source) const {
  // The count ends a cycle.
  for (size_t steps = 0; steps < byName_.size(); ++steps) {
    const NodeDef& node = writer(source);
    const size_t input = node.op == "IdentityN" ? source.output : 0;
    const bool passesOn =
        isOneOf(node.op, {"Identity", "IdentityN", "PlaceholderWithDefault", "Switch"});
    if (!passesOn || input >= node.inputs.size()) break;
    source = node.inputs[input];
  }
  return source;
}

}  // namespace saker::tensorflow
