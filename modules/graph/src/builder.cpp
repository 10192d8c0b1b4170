// Appends checked nodes to a graph.
#include "graph/builder.hpp"

#include <algorithm>
#include <set>

#include "core/import_budget.hpp"
#include "core/limits.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"

namespace saker {

LayerId Builder::beginLayer(std::string name, std::string type) {
  ImportBudget::spend(name.size());
  graph_.layers.push_back({std::move(name), std::move(type), {}});
  layers_ = {static_cast<LayerId>(graph_.layers.size() - 1)};
  return layers_.front();
}

void Builder::noteLayerInputs(std::vector<std::string> tensors, const Values& candidates) {
  if (layers_.empty() || static_cast<size_t>(layers_.front()) >= graph_.layers.size()) return;
  std::set<ValueId> operands;
  for (auto node = nodes_.rbegin(); node != nodes_.rend() && node->layers == layers_; ++node) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (!node->op.signature().isParameter(i)) operands.insert(node->inputs[i]);
    }
  }
  SourceLayer& layer = graph_.layers[layers_.front()];
  layer.inputs = std::move(tensors);
  for (const ValueId value : candidates) {
    if (value == kNoValue || !info(value).constant) continue;
    const DType held = type(value);
    const bool mayBeWeights = isFloat(held) || held == DType::Int8 || held == DType::UInt8;
    if (mayBeWeights && operands.contains(value)) layer.weights.push_back(value);
  }
}

ValueId Builder::addInput(const std::string& name, DType storedType,
                          std::optional<Shape> declaredShape) {
  TensorInfo info{computedAs(storedType), {}, {}};
  if (declaredShape) {
    elementCount(*declaredShape);  // fails on impossible sizes
    info.shape = Shape(declaredShape->size(), kUnknown);
  }
  const ValueId value = graph_.addValue(std::move(info));
  graph_.inputs.push_back({name, value, storedType, std::move(declaredShape)});
  graph_.tensors[name] = graph_.inputs.back();
  return value;
}

void Builder::nameTensor(const std::string& name, ValueId value) {
  nameTensor(name, value, type(value));
}

void Builder::nameTensor(const std::string& name, ValueId value, DType storedType) {
  require(computedAs(storedType) == type(value), "the tensor '", name, "' is declared as ",
          storedType, " but is computed as ", type(value));
  ImportBudget::spend(name.size());
  graph_.tensors[name] = {name, value, storedType, {}};
  // A subgraph's layers belong to the outermost graph.
  if (!layers_.empty() && static_cast<size_t>(layers_.front()) < graph_.layers.size()) {
    graph_.layers[layers_.front()].outputs.push_back(name);
  }
}

void Builder::addOutput(const std::string& name) {
  const auto found = graph_.tensors.find(name);
  require(found != graph_.tensors.end(), "nothing writes the output '", name, "'");
  graph_.outputs.push_back(found->second);
}

ValueId Builder::constant(const HostTensor& tensor) {
  return graph_.addValue(TensorInfo::of(tensor.converted(computedAs(tensor.type()))));
}

Values Builder::addMany(const Op& op, Values inputs, size_t outputCount) {
  require(std::ssize(nodes_) < limits::kNodes, "the model has more than ", limits::kNodes,
          " nodes");
  while (!inputs.empty() && inputs.back() == kNoValue) inputs.pop_back();
  ImportBudget::spend(inputs.size() * sizeof(TensorInfo));
  Values outputs;
  for (TensorInfo& info : op.infer(graph_.infos(inputs), outputCount)) {
    outputs.push_back(graph_.addValue(std::move(info)));
  }
  nodes_.push_back({op, std::move(inputs), outputs, layers_});
  return outputs;
}

ValueId Builder::apply(Function function, Values operands, double a, double b) {
  std::vector<DType> types;
  for (const ValueId operand : operands) {
    require(operand != kNoValue, "an operand of ", nameOf(function), " is missing");
    types.push_back(type(operand));
  }
  return add(ops::Elementwise{ScalarProgram::single(function, types, a, b)}, std::move(operands));
}

ValueId Builder::cast(ValueId value, DType type) {
  const DType from = this->type(value);
  if (from == computedAs(type)) return value;
  return add(ops::Elementwise{ScalarProgram::cast(from, computedAs(type))}, {value});
}

ValueId Builder::reshape(ValueId value, const Shape& shape) {
  return add(ops::Reshape{}, {value, ints(shape)});
}

ValueId Builder::transpose(ValueId value, const Ints& permutation) {
  return add(ops::Transpose{permutation}, {value});
}

ValueId Builder::slice(ValueId value, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return add(ops::Slice{}, {value, ints({start}), ints({end}), ints({axis}), ints({step})});
}

ValueId Builder::concat(Values parts, int64_t axis) {
  return add(ops::Concat{axis}, std::move(parts));
}

ValueId Builder::perChannel(ValueId vector, int rank) {
  Shape shape(std::max(rank - 1, 1), 1);
  shape.front() = -1;
  return reshape(vector, shape);
}

const Shape& Builder::shape(ValueId value) const {
  const std::optional<Shape>& known = graph_.info(value).shape;
  require(known.has_value(), "the rank of an input is needed, but the model does not declare it");
  return *known;
}

}  // namespace saker
