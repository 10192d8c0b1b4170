// Works out which of a TensorFlow graph's nodes inference needs, and in what order.
#include "tensorflow/structure.hpp"

#include <algorithm>

#include "layers/custom_types.hpp"
#include "tensorflow/lowering.hpp"
#include "tensorflow/training.hpp"

namespace saker::tensorflow {
namespace {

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
  std::map<const NodeDef*, Order> controlled;
  std::set<NodeDef*> ready;
  for (NodeDef& node : nodes) {
    size_t awaited = node.inputs.size();
    for (const std::string& name : node.controls) {
      const NodeDef* control = wiring.find(name);
      if (control == nullptr) continue;
      controlled[control].push_back(&node);
      ++awaited;
    }
    if (awaited == 0) {
      ready.insert(&node);
    } else {
      waiting[&node] = awaited;
    }
  }
  const auto release = [&](const Order& followers) {
    for (NodeDef* follower : followers) {
      if (--waiting[follower] == 0) ready.insert(waiting.extract(follower).key());
    }
  };
  Order order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value());
    release(wiring.readers(*order.back()));
    release(controlled[order.back()]);
  }
  if (waiting.empty()) return order;
  // A loop's own ops say more than that there is a cycle.
  for (const auto& [node, count] : waiting) order.push_back(node);
  refuseUnsupported(order);
  fail(waiting.begin()->first->describe(), " depends on a cycle of nodes");
}

// In the file's order.
NodeSet findOutputs(const Order& order, const Wiring& wiring, const NodeSet& flags) {
  NodeSet computed;
  std::set<std::string> awaited;
  for (const NodeDef* node : order) {
    awaited.insert(node->controls.begin(), node->controls.end());
    const auto varies = [&](const Source& source) {
      const NodeDef& writer = wiring.writer(source);
      return (writer.op == "Placeholder" && !flags.contains(&writer)) || computed.contains(&writer);
    };
    // A Switch of the condition itself only steers a branch.
    const bool steers =
        node->op == "Switch" && node->inputs.size() == 2 && node->inputs[0] == node->inputs[1];
    if (!steers && std::ranges::any_of(node->inputs, varies)) computed.insert(node);
  }
  std::erase_if(computed, [&](const NodeDef* node) {
    return !wiring.readers(*node).empty() || awaited.contains(node->name) || node->isInner ||
           node->op == "Assert";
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
  // The inputs that only training reads go last, so that a blob with no name reaches the image.
  std::stable_partition(order.begin(), order.end(), [&](const NodeDef* node) {
    return needed.contains(node) || wiring.readers(*node).empty();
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
    withContext(
        [&] { return node.describe(); },
        [&] {
          restoreDilation(node, wiring);
          markSwappedBias(node, wiring);
          if (isLstm(node) && wiring.readers(node).empty() && !node.attributes.has(kHiddenFirst)) {
            node.attributes.add(std::string(kHiddenFirst), 1.0);
          }
        });
  }
}

}  // namespace

NodeDefs withConstantsFrom(NodeDefs textGraph, NodeDefs frozenGraph) {
  std::map<std::string, NodeDef*> unused = indexByName(frozenGraph);
  for (NodeDef& node : textGraph) {
    const auto frozen = unused.find(node.name);
    if (frozen != unused.end() && frozen->second->shape)
      node.likelyRank = rankOf(*frozen->second->shape);
  }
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
  bypassDropout(order, wiring);
  const NodeSet flags = dropUntakenBranches(order, wiring);
  const NodeSet outputs = findOutputs(order, wiring, flags);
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
