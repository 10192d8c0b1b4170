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
    for (const OpRows rows :
         {attentionOps(), controlOps(), elementwiseOps(), indexingOps(), normalizationOps(),
          productOps(), quantizedOps(), recurrentOps(), reductionOps(), samplingOps(),
          sequenceOps(), shapeOps(), signalOps(), spatialOps()}) {
      for (const OpRow& row : rows) table[row.type] = &row;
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
  std::vector<std::pair<const Body*, int64_t>> pending{{&model.body, model.opset}};
  while (!pending.empty()) {
    const auto [body, opset] = pending.back();
    pending.pop_back();
    for (const FileNode& node : body->nodes) {
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.graph) pending.emplace_back(attribute.graph.get(), opset);
      }
      if (!customTypeOf(node).empty()) continue;
      const OpRow* row = findOp(node.type);
      if (const auto found = model.functions.find(node.type); found != model.functions.end()) {
        const LocalFunction& function = found->second;
        if (!calledFunctions.insert(node.type).second) continue;
        pending.emplace_back(&function.body, function.opset);
        for (const auto& [name, attribute] : function.defaults) {
          if (attribute.graph) pending.emplace_back(attribute.graph.get(), function.opset);
        }
      } else if (row == nullptr || opset < row->firstOpset) {
        Refusal& refusal =
            refusals[row == nullptr ? node.type
                                    : text(node.type, " in opset ", opset, ", needs ",
                                           row->firstOpset, " or later")];
        if (refusal.count++ == 0) refusal.firstNode = node.label();
      }
    }
  }
  return refusals;
}

}  // namespace

const OpRow* findOp(std::string_view type) {
  const auto found = opTable().find(type);
  return found == opTable().end() ? nullptr : found->second;
}

void checkOpsAreSupported(const Model& model) {
  std::string list;
  for (const auto& [op, refusal] : findRefusals(model)) {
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
