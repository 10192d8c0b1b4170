// Counts the nodes that a model unfolds into. A few functions that each call the next twice stand
// for billions.
#include "core/limits.hpp"
#include "onnx/scope.hpp"

namespace saker::onnx {
namespace {

class NodeCounter {
 public:
  explicit NodeCounter(const Model& model) : model_(model) {}

  int64_t count(const Body& body, int depth) {
    if (const auto known = counts_.find(&body); known != counts_.end()) return known->second;
    int64_t nodes = 0;
    for (const FileNode& node : body.nodes) {
      nodes += 1 + countInside(node, depth);
      if (nodes > limits::kNodes)
        fail(describe(node), ": the model has more than ", limits::kNodes, " nodes");
    }
    return counts_[&body] = nodes;
  }

 private:
  int64_t countInside(const FileNode& node, int depth) {
    const auto countBelow = [&](const Body& body) {
      if (depth == limits::kNesting) {
        fail(describe(node), ": functions and subgraphs nest more than ", limits::kNesting,
             " deep");
      }
      return count(body, depth + 1);
    };
    const auto function = model_.functions.find(node.type);
    int64_t nodes = function == model_.functions.end() ? 0 : countBelow(function->second.body);
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph) nodes += countBelow(*attribute.graph);
    }
    return nodes;
  }

  const Model& model_;
  std::map<const Body*, int64_t> counts_;
};

}  // namespace

void checkUnfoldedSize(const Model& model) { NodeCounter(model).count(model.body, 0); }

}  // namespace saker::onnx
