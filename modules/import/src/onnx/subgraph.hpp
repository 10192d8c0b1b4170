// The graph inside an If or a Loop, while it is written.
#pragma once

#include "onnx/scope.hpp"

namespace saker::onnx {

// What it reads from outside becomes its last inputs.
class Subgraph {
 public:
  explicit Subgraph(const Call& node) : node_(node), scope_(node.scope().subgraph(builder_)) {}

  Value addInput(DType type, std::optional<Shape> shape);
  Value addInputLike(const Value& outer);
  // With an input for each of its tensors, which are appended to `passed`.
  Binding addInputsLike(Binding outer, std::vector<Value>& passed);
  // Gives the outer values that the node must pass for these names. Constants are shared instead.
  std::vector<Value> capture(const NameSet& names);
  // A value of no meaning, for what needs one of this graph.
  Value anchor() const { return scope_.constant({HostTensor::ofInts({})}); }

  std::vector<Binding> convert(const Body& body, const std::vector<Binding>& arguments) {
    return scope_.call(body, arguments);
  }
  std::shared_ptr<const Graph> finish(const std::vector<Value>& results);

 private:
  const Call& node_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  ImportBuilder builder_{*graph_};
  Scope scope_;
};

}  // namespace saker::onnx
