// Passes values into and out of a subgraph.
#include "onnx/subgraph.hpp"

namespace saker::onnx {

Value Subgraph::addInput(DType type, std::optional<Shape> shape) {
  const std::string name = text("input", graph_->inputs.size());
  return {builder_, builder_.addInput(name, type, std::move(shape))};
}

Value Subgraph::addInputLike(const Value& outer) {
  return addInput(outer.type(), outer.knownShape()).storedLike(outer);
}

Binding Subgraph::addInputsLike(Binding outer, std::vector<Value>& passed) {
  for (Value* part : outer.parts()) {
    passed.push_back(*part);
    *part = addInputLike(*part);
  }
  return outer;
}

std::vector<Value> Subgraph::capture(const NameSet& names) {
  std::vector<Value> passed;
  for (const std::string& name : names) {
    Binding binding = node_.scope().findBinding(name);
    for (Value* part : binding.parts()) {
      if (part->constant()) {
        *part = scope_.constant({part->constant()}).storedLike(*part);
      } else if (*part) {
        passed.push_back(*part);
        *part = addInputLike(*part);
      }
    }
    scope_.bind(name, binding);
  }
  return passed;
}

std::shared_ptr<const Graph> Subgraph::finish(const std::vector<Value>& results) {
  for (const Value& result : results) {
    const std::string name = text("output", graph_->outputs.size());
    builder_.nameTensor(name, result.id());
    builder_.addOutput(name);
  }
  builder_.forgetAssumedShapes();
  return graph_;
}

}  // namespace saker::onnx
