// Estimates what folding a node costs.
#include "compile/folding_budget.hpp"

#include <algorithm>
#include <set>

#include "compile/plan.hpp"
#include "core/limits.hpp"
#include "graph/ops/control.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/recurrent.hpp"
#include "graph/ops/sampling.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/two_stage.hpp"
#include "graph/ops/views.hpp"

namespace saker {
namespace {

int64_t bytesOfNewWeights(const Graph& graph, std::set<const void*>& seen) {
  int64_t bytes = 0;
  for (const TensorInfo& value : graph.values) {
    if (value.constant && seen.insert(value.constant.data()).second)
      bytes += value.constant.bytes();
  }
  for (const Node& node : graph.nodes) {
    if (const auto* choice = node.op.as<ops::If>()) {
      bytes += bytesOfNewWeights(*choice->thenBranch, seen);
      bytes += bytesOfNewWeights(*choice->elseBranch, seen);
    } else if (const auto* loop = node.op.as<ops::Loop>()) {
      bytes += bytesOfNewWeights(*loop->body, seen);
    }
  }
  return bytes;
}

// At most, for the ops whose work is neither that of a product nor in proportion to their operands.
double unusualOperations(const Op& op, std::span<const HostTensor> inputs, double results) {
  const auto count = [&](size_t input) { return static_cast<double>(inputs[input].count()); };
  if (const auto* pool = op.as<ops::Pool>()) {
    double window = 1;
    for (int axis = 2; axis < inputs[0].rank(); ++axis) {
      window *= static_cast<double>(std::min(pool->kernel[axis - 2], inputs[0].shape()[axis]));
    }
    return results * window;
  }
  if (const auto* lrn = op.as<ops::Lrn>()) {
    return results * static_cast<double>(std::min(lrn->size, inputs[0].shape()[1]));
  }
  if (op.is<ops::Recurrent>()) return count(0) * static_cast<double>(inputs[1].shape()[1]);
  if (op.is<ops::NonMaxSuppression>() || op.is<ops::DetectionOutput>()) return count(0) * count(1);
  if (op.is<ops::RoiAlign>() || op.is<ops::RoiPooling>()) return results * count(0);
  if (op.is<ops::PyramidRoiAlign>()) return results * count(ops::PyramidRoiAlign::kFirstMap);
  if (op.is<ops::Region>()) return results * results;
  return 0;
}

double foldingOperations(const Op& op, std::span<const HostTensor> inputs,
                         std::span<const TensorInfo> outputs) {
  Step step{op};
  for (const HostTensor& input : inputs)
    step.inputs.push_back({.layout = {.shape = input.shape()}});
  for (const TensorInfo& output : outputs)
    step.outputs.push_back({.layout = {.shape = *output.shape}});
  const auto results = static_cast<double>(step.outputs[0].layout.count());
  return std::max(costOf(step).operations, unusualOperations(op, inputs, results));
}

}  // namespace

void FoldingBudget::allowForWeightsOf(const Graph& graph) {
  std::set<const void*> seen;
  weightBytes_ += bytesOfNewWeights(graph, seen);
}

bool FoldingBudget::hasRoomFor(double operations) const {
  const int64_t limit = limits::kFoldedOperations + limits::kFoldedPerWeightByte * weightBytes_;
  return operations_ + operations <= static_cast<double>(limit) / 2;
}

bool FoldingBudget::admits(const Op& op, std::span<const HostTensor> inputs,
                           std::span<const TensorInfo> outputs) {
  if (isReshapeOp(op)) return true;  // it shares its input's elements
  int64_t read = 0;
  int64_t written = 0;
  for (const HostTensor& input : inputs) read += input.bytes();
  for (const TensorInfo& output : outputs)
    written += elementCount(*output.shape) * sizeOf(output.type);
  const double operations = foldingOperations(op, inputs, outputs);
  if (written > limits::kFoldedGrowthBytes + 2 * read ||
      operations > static_cast<double>(limits::kFoldedNodeOperations + read)) {
    return false;
  }

  const int64_t forWeights = limits::kFoldedPerWeightByte * weightBytes_;
  bytes_ += written;
  // Views and gathers read no more than they write.
  operations_ +=
      operations + (isViewOp(op) || op.is<ops::Gather>() ? 0 : static_cast<double>(read) / 4);
  require(bytes_ <= limits::kFoldedBytes + forWeights, "folding the constants makes ", bytes_,
          " bytes; the limit for this model is ", limits::kFoldedBytes + forWeights);
  require(operations_ <= static_cast<double>(limits::kFoldedOperations + forWeights),
          "folding the constants takes more operations than this model's limit of ",
          limits::kFoldedOperations + forWeights);
  return true;
}

}  // namespace saker
