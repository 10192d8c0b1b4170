// The table of converters, and the check of a whole model against it.
#include "import/onnx_ops.hpp"
#include "onnx/custom_nodes.hpp"
#include "onnx/scope.hpp"

namespace saker {
namespace onnx {
namespace {

const std::map<std::string_view, const OpRow*>& opTable() {
  static const auto kTable = [] {
    std::map<std::string_view, const OpRow*> table;
    for (const auto family :
         {attentionOps,  controlOps,   elementwiseOps,   experimentalOps, fusedOps,
          indexingOps,   integerOps,   normalizationOps, packedWeightOps, pluginOps,
          productOps,    quantizedOps, recurrentOps,     reductionOps,    samplingOps,
          sequenceOps,   shapeOps,     signalOps,        spatialOps,      suppressionOps,
          transformerOps}) {
      for (const OpRow& row : family()) table[row.type] = &row;
    }
    return table;
  }();
  return kTable;
}

struct Refusal {
  int64_t count = 0;
  std::string firstNode;
};

ByName<Refusal> findRefusals(const Model& model) {
  ByName<Refusal> refusals;
  NameSet calledFunctions;
  std::vector<const Body*> pending{&model.body};
  const auto addGraphsOf = [&](const ByName<Attribute>& attributes) {
    for (const auto& [name, attribute] : attributes) {
      if (attribute.graph) pending.push_back(attribute.graph.get());
    }
  };
  while (!pending.empty()) {
    const Body* body = pending.back();
    pending.pop_back();
    for (const FileNode& node : body->nodes) {
      addGraphsOf(node.attributes);
      if (!customTypeOf(node).empty()) continue;
      if (const auto found = model.functions.find(node.type); found != model.functions.end()) {
        if (!calledFunctions.insert(node.type).second) continue;
        pending.push_back(&found->second.body);
        addGraphsOf(found->second.defaults);
      } else if (findOp(node) == nullptr) {
        Refusal& refusal = refusals[node.type];
        if (refusal.count++ == 0) refusal.firstNode = node.label();
      }
    }
  }
  return refusals;
}

}  // namespace

const OpRow* findOp(const FileNode& node) {
  if (const auto found = opTable().find(node.type); found != opTable().end()) return found->second;
  const auto bare = opTable().find(node.typeWithoutDomain());
  return bare != opTable().end() && bare->second->firstOpset == kPlugin ? bare->second : nullptr;
}

void checkOpsAreSupported(const Model& model) {
  std::string list;
  for (const auto& [op, refusal] : findRefusals(model)) {
    // The file does not say how many channels a block of its reordered weights has.
    require(!op.starts_with("com.microsoft.nchwc."), "unsupported op ", op,
            ": ONNX Runtime has laid this model out for one processor. Save it again at the level "
            "ORT_ENABLE_EXTENDED, or use the original");
    list += text(list.empty() ? "" : "; ", op, " (", refusal.count,
                 refusal.count == 1 ? " node, '" : " nodes, such as '", refusal.firstNode, "')");
  }
  require(list.empty(), "unsupported ops: ", list);
}

}  // namespace onnx

std::vector<OnnxOp> supportedOnnxOps() {
  std::vector<OnnxOp> all;
  for (const auto& [type, row] : onnx::opTable())
    all.push_back({type, row->firstOpset, row->limits});
  return all;
}

}  // namespace saker
