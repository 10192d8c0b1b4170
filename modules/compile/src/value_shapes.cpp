// Runs the shape rules, and computes just the small values that sizes may come from.
#include "compile/value_shapes.hpp"

#include <algorithm>

#include "compile/folding_budget.hpp"
#include "graph/ops/control.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/movement.hpp"

namespace saker {
namespace {

void foldIfSmall(const Op& op, std::span<const TensorInfo* const> inputs,
                 std::vector<TensorInfo>& outputs, ConstantFolder& folder, FoldingBudget& budget) {
  constexpr int64_t kMostElements = 4096;
  if (const auto* shapeOf = op.as<ops::ShapeOf>(); shapeOf != nullptr && inputs[0]->shape) {
    const Ints sizes = shapeOf->select(*inputs[0]->shape);
    if (isKnown(sizes)) outputs[0].constant = HostTensor::ofInts(sizes);
    return;
  }
  const auto isSmall = [](const TensorInfo& output) {
    return output.isStatic() && elementCount(*output.shape) <= kMostElements;
  };
  if (op.is<ops::If>() || op.is<ops::Loop>() || op.is<ops::Custom>()) return;
  if (!std::ranges::all_of(outputs, isSmall)) return;
  std::vector<HostTensor> constants;
  for (const TensorInfo* input : inputs) {
    if (input != nullptr && !input->constant) return;
    constants.push_back(input != nullptr ? input->constant : HostTensor());
  }
  if (!budget.admits(op, constants, outputs)) return;
  const auto folded = folder.fold(op, std::move(constants), outputs);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].constant = folded->outputs[i];
}

}  // namespace

std::deque<TensorInfo> inferValues(const Graph& graph, std::span<const std::optional<Shape>> inputs,
                                   ConstantFolder& folder) {
  Graph sized{graph.values};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) sized.values[graph.inputs[i].value].shape = inputs[i];
  }
  FoldingBudget budget;
  budget.allowForWeightsOf(graph);
  for (const Node& node : graph.nodes) {
    withContext([&] { return describeLayers(graph.layers, node.layers, node.op.name()); },
                [&] {
                  const std::vector<const TensorInfo*> read = sized.infos(node.inputs);
                  std::vector<TensorInfo> outputs = node.op.infer(read, node.outputs.size());
                  foldIfSmall(node.op, read, outputs, folder, budget);
                  for (size_t i = 0; i < outputs.size(); ++i) {
                    sized.values[node.outputs[i]] = std::move(outputs[i]);
                  }
                });
  }
  return std::move(sized.values);
}

}  // namespace saker
