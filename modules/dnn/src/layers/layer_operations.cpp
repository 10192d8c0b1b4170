// The costs that cv::dnn gives its layer types, and estimates from the ops for the others.
#include "layers/layer_operations.hpp"

#include <algorithm>

#include "graph/ops/detection.hpp"
#include "graph/ops/group_norm.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"

namespace saker {
namespace {

std::optional<int64_t> operationsPerElement(std::string_view type) {
  constexpr std::pair<std::string_view, int> kCosts[] = {
      {"BatchNorm", 3}, {"BNLL", 5},
      {"Celu", 1},      {"ChannelsPReLU", 1},
      {"ELU", 2},       {"Exp", 3},
      {"Gelu", 100},    {"GeluApproximation", 100},
      {"Mish", 3},      {"Not", 2},
      {"ReLU6", 2},     {"Round", 2},
      {"Scale", 2},     {"Selu", 1},
      {"Shift", 2},     {"Shrink", 1},
      {"Sigmoid", 3},   {"Softmax", 4},
      {"SoftMax", 4},   {"Softsign", 1},
      {"Swish", 3},     {"ThresholdedRelu", 1},
  };
  for (const auto& [known, cost] : kCosts) {
    if (known == type) return cost;
  }
  return std::nullopt;
}

bool appliesFunction(const Node& node, Function function) {
  const auto* elementwise = node.op.as<ops::Elementwise>();
  return elementwise != nullptr && elementwise->program.result().function == function;
}

int64_t operationsOfNode(const Node& node, const SizedLayer& layer,
                         const std::deque<TensorInfo>& values) {
  const auto isSized = [&](ValueId value) { return value == kNoValue || values[value].isStatic(); };
  if (node.inputs.empty() || node.outputs.empty() || node.inputs[0] == kNoValue ||
      !std::ranges::all_of(node.inputs, isSized) || !isSized(node.outputs[0])) {
    return 0;
  }
  const TensorInfo& result = values[node.outputs[0]];
  if (result.constant) return 0;
  const Op& op = node.op;
  const Shape& data = *values[node.inputs[0]].shape;
  const int64_t results = elementCount(*result.shape);
  if (op.is<ops::Conv>() || op.is<ops::ConvTranspose>()) {
    // Neither count looks at groups.
    const int64_t taps = elementCount(spatialSizes(*values[node.inputs[ops::kWeights]].shape));
    return op.is<ops::Conv>() ? results * (2 * taps * data[1] + 1)
                              : 2 * data[1] * taps * elementCount(data);
  }
  if (op.is<ops::MatMul>()) return (layer.type == "InnerProduct" ? 3 : 2) * data.back() * results;
  if (const auto* pool = op.as<ops::Pool>()) {
    return results * (elementCount(pool->kernel) + (pool->kind == ops::Pool::Kind::Max ? 0 : 1));
  }
  if (const auto* norm = op.as<ops::Lrn>()) return (2 * norm->size + 2) * results;
  if (op.is<ops::LayerNorm>() || op.is<ops::GroupNorm>()) return 6 * results;
  if (op.is<ops::Softmax>()) return 4 * results;
  if (op.is<ops::Reduce>()) return elementCount(data);
  return op.is<ops::Elementwise>() ? results : 0;
}

}  // namespace

int64_t knownElements(const Shape& shape) { return std::max<int64_t>(elementCount(shape), 0); }

int64_t operationsOfLayer(const SizedLayer& layer, const std::deque<TensorInfo>& values) {
  int64_t elements = 0;
  for (const Shape& shape : layer.outputs) elements += knownElements(shape);
  if (const auto cost = operationsPerElement(layer.type)) return *cost * elements;
  if (layer.type == "Power") {
    const auto raises = [](const Node* node) { return appliesFunction(*node, Function::Pow); };
    return (std::ranges::any_of(layer.nodes, raises) ? 10 : 2) * elements;
  }
  if (layer.type == "Eltwise" || layer.type == "NaryEltwise") {
    return std::max<int64_t>(std::ssize(layer.inputs), 2) * elements;
  }
  int64_t operations = 0;
  for (const Node* node : layer.nodes) operations += operationsOfNode(*node, layer, values);
  return operations;
}

}  // namespace saker
