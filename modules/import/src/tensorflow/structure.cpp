// Works out which of a TensorFlow graph's nodes inference needs, and in what order.
#include "tensorflow/structure.hpp"

#include <algorithm>
#include <set>

#include "layers/custom_types.hpp"
#include "tensorflow/lowering.hpp"

namespace saker::tensorflow {
namespace {

using Order = std::vector<NodeDef*>;
using NodeSet = std::set<const NodeDef*>;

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

void refuseUnsupported(const Order& nodes) {
  UnsupportedLayers unsupported;
  for (const NodeDef* node : nodes) {
    require(!isOneOf(node->op, {"Variable", "VariableV2", "VarHandleOp"}), node->describe(),
            ": the graph is not frozen; turn its variables into constants with "
            "convert_variables_to_constants_v2");
    if (node->op != "Placeholder" && findOpKind(node->op) == nullptr &&
        customTypeFor(node->op).empty()) {
      unsupported.add(node->op, text("node '", node->name, "'"));
    }
  }
  unsupported.failIfAny("TensorFlow ops");
}

// As close to the file's order as the inputs allow.
Order sorted(NodeDefs& nodes, const Wiring& wiring) {
  std::map<NodeDef*, size_t> waiting;
  std::set<NodeDef*> ready;
  for (NodeDef& node : nodes) {
    if (node.inputs.empty()) {
      ready.insert(&node);
    } else {
      waiting[&node] = node.inputs.size();
    }
  }
  Order order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value());
    for (NodeDef* reader : wiring.readers(*order.back())) {
      if (--waiting[reader] == 0) ready.insert(waiting.extract(reader).key());
    }
  }
  if (waiting.empty()) return order;
  // A loop's own ops say more than that there is a cycle.
  for (const auto& [node, count] : waiting) order.push_back(node);
  refuseUnsupported(order);
  fail(waiting.begin()->first->describe(), " depends on a cycle of nodes");
}

// The side that a Switch takes at inference, if that is settled.
std::optional<size_t> takenSide(const NodeDef& node, const Wiring& wiring) {
  if (node.op != "Switch" || node.inputs.size() != 2) return std::nullopt;
  const NodeDef& condition = wiring.origin(node.inputs[1]);
  if (condition.value) return condition.value.toScalar() != 0 ? 1 : 0;
  const auto mentions = [&](const char* word) {
    return condition.name.find(word) != std::string::npos;
  };
  if (condition.op == "Placeholder" && (mentions("train") || mentions("phase"))) return 0;
  return std::nullopt;
}

// Turns settled Switch and Merge nodes into Identity, and drops the branches not taken.
void dropUntakenBranches(Order& order, const Wiring& wiring) {
  std::map<const NodeDef*, size_t> sides;
  NodeSet dead;
  const auto isDead = [&](const Source& source) {
    const auto side = sides.find(&wiring.writer(source));
    return dead.contains(&wiring.writer(source)) ||
           (side != sides.end() && side->second != source.output);
  };
  for (NodeDef* node : order) {
    if (node->op == "Merge") {
      std::erase_if(node->inputs, isDead);
      if (node->inputs.empty()) dead.insert(node);
      if (node->inputs.size() == 1) node->op = "Identity";
    } else if (std::ranges::any_of(node->inputs, isDead)) {
      dead.insert(node);
    } else if (const std::optional<size_t> side = takenSide(*node, wiring)) {
      sides[node] = *side;
      node->op = "Identity";
      node->inputs.resize(1);
    }
    for (Source& source : node->inputs) {
      if (sides.contains(&wiring.writer(source))) source.output = 0;
    }
  }
  std::erase_if(order, [&](const NodeDef* node) { return dead.contains(node); });
}

// In the file's order.
NodeSet findOutputs(const Order& order, const Wiring& wiring) {
  NodeSet computed;
  std::set<std::string> awaited;
  for (const NodeDef* node : order) {
    awaited.insert(node->controls.begin(), node->controls.end());
    const auto varies = [&](const Source& source) {
      const NodeDef& writer = wiring.writer(source);
      return writer.op == "Placeholder" || computed.contains(&writer);
    };
    if (std::ranges::any_of(node->inputs, varies)) computed.insert(node);
  }
  std::erase_if(computed, [&](const NodeDef* node) {
    return !wiring.readers(*node).empty() || awaited.contains(node->name) || node->op == "Assert";
  });
  return computed;
}

void keepNeeded(Order& order, NodeSet needed, const Wiring& wiring) {
  for (const NodeDef* node : Order(order.rbegin(), order.rend())) {
    if (!needed.contains(node)) continue;
    for (const Source& source : node->inputs) needed.insert(&wiring.writer(source));
  }
  std::erase_if(order, [&](const NodeDef* node) {
    return !needed.contains(node) && node->op != "Placeholder";
  });
}

NodeDef* soleReader(const NodeDef& node, const Wiring& wiring) {
  const std::vector<NodeDef*>& readers = wiring.readers(node);
  return readers.size() == 1 && readers[0]->inputs[0].node == node.name ? readers[0] : nullptr;
}

bool isPlainConvolution(const NodeDef& node) {
  const auto allOnes = [&](const char* key) {
    return std::ranges::all_of(node.attributes.integers(key),
                               [](int64_t step) { return step == 1; });
  };
  return isOneOf(node.op, {"Conv2D", "Conv3D", "DepthwiseConv2dNative"}) &&
         !isChannelsFirst(node) && node.attributes.word("padding", "") == "VALID" &&
         allOnes("strides") && allOnes("dilations");
}

// SpaceToBatchND, a convolution and BatchToSpaceND. The first gets the crops as a fourth input, and
// then only pads.
void restoreDilation(NodeDef& spread, const Wiring& wiring) {
  if (spread.op != "SpaceToBatchND" || spread.inputs.size() != 3) return;
  NodeDef* convolution = soleReader(spread, wiring);
  if (convolution == nullptr || !isPlainConvolution(*convolution)) return;
  NodeDef* gather = soleReader(*convolution, wiring);
  if (gather == nullptr || gather->op != "BatchToSpaceND" || gather->inputs.size() != 3) return;
  const HostTensor& block = wiring.origin(spread.inputs[1]).value;
  const HostTensor& otherBlock = wiring.origin(gather->inputs[1]).value;
  if (!block || !otherBlock || block.toInts() != otherBlock.toInts()) return;

  Settings& attributes = convolution->attributes;
  attributes.remove("dilations");
  attributes.add("dilations", 1.0);
  for (const double size : block.toDoubles()) attributes.add("dilations", size);
  attributes.add("dilations", 1.0);
  spread.inputs.push_back(gather->inputs[2]);
  gather->op = "Identity";
  gather->inputs.resize(1);
}

// `loc_pred_transposed` on a convolution or a product speaks of its bias too.
void markSwappedBias(const NodeDef& node, const Wiring& wiring) {
  if (!isOneOf(node.op, {"Conv2D", "MatMul"}) || !node.attributes.flag(kSwapsPairs)) return;
  for (NodeDef* reader : wiring.readers(node)) {
    if (!isOneOf(reader->op, {"BiasAdd", "Add", "AddV2"}) || reader->inputs.size() != 2) continue;
    if (reader->op != "BiasAdd" && !wiring.origin(reader->inputs[1]).value) continue;
    reader->op = "BiasAdd";
    reader->attributes.remove(kSwapsPairs);
    reader->attributes.add(std::string(kSwapsPairs), 1.0);
  }
}

void rewritePatterns(NodeDefs& nodes) {
  const Wiring wiring(nodes);
  for (NodeDef& node : nodes) {
    withContext([&] { return node.describe(); },
                [&] {
                  restoreDilation(node, wiring);
                  markSwappedBias(node, wiring);
                });
  }
}

}  // namespace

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

const NodeDef& Wiring::origin(const Source& source) const {
  const NodeDef* node = &writer(source);
  // The count ends a cycle.
  for (size_t steps = 0; steps < byName_.size(); ++steps) {
    if (!isOneOf(node->op, {"Identity", "PlaceholderWithDefault"}) || node->inputs.empty()) break;
    node = &writer(node->inputs[0]);
  }
  return *node;
}

NodeDefs withConstantsFrom(NodeDefs textGraph, NodeDefs frozenGraph) {
  std::map<std::string, NodeDef*> unused = indexByName(frozenGraph);
  for (const NodeDef& node : textGraph) unused.erase(node.name);
  for (size_t next = 0; next < textGraph.size(); ++next) {
    const std::vector<Source> inputs = textGraph[next].inputs;
    for (const Source& source : inputs) {
      const auto found = unused.find(source.node);
      if (found == unused.end()) continue;
      if (!isOneOf(found->second->op, {"Const", "Identity", "Dequantize", "Cast"})) continue;
      textGraph.push_back(std::move(*found->second));
      unused.erase(found);
    }
  }
  return textGraph;
}

Schedule schedule(NodeDefs nodes) {
  rewritePatterns(nodes);
  const Wiring wiring(nodes);
  Order order = sorted(nodes, wiring);
  dropUntakenBranches(order, wiring);
  const NodeSet outputs = findOutputs(order, wiring);
  require(!outputs.empty(),
          "the graph computes nothing from a Placeholder; it may need its .pbtxt");
  keepNeeded(order, outputs, wiring);
  refuseUnsupported(order);

  Schedule result;
  for (const NodeDef* node : outputs) result.outputs.push_back(node->name);
  for (NodeDef* node : order) result.nodes.push_back(std::move(*node));
  return result;
}

}  // namespace saker::tensorflow
