// Rounds the filters of FP16 steps to half's digits, so that every kernel has the same ones.
#include <utility>

#include "graph/ops/fused.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/weight_rounding.hpp"
#include "placed_graph.hpp"

namespace saker {
namespace {

// Larger layers gain next to nothing, and would lengthen the start.
constexpr int64_t kMostWeights = 1 << 18;

void roundWeights(Operand& weights, Compilation& compilation) {
  if (!weights.constant || weights.constant.type() != DType::Float32 ||
      weights.constant.count() > kMostWeights || weights.buffer != kNoBuffer || weights.unrounded) {
    return;
  }
  const TensorInfo rounded{DType::Float32, weights.constant.shape(), {}};
  compilation.folded.push_back(
      compilation.folder.fold(ops::RoundFiltersToHalf{}, {weights.constant}, {rounded}));
  weights.unrounded = std::exchange(weights.constant, compilation.folded.back()->outputs[0]);
}

}  // namespace

void roundFilters(Plan& plan, Compilation& compilation) {
  for (Step& step : plan.steps) {
    if (step.precision != Precision::Fp16) continue;
    for (const auto& [op, inputs] : ops::partsOf(step.op, step.inputs.size())) {
      if (op.is<ops::Conv>() && inputs[ops::kWeights] < std::ssize(step.inputs))
        roundWeights(step.inputs[inputs[ops::kWeights]], compilation);
    }
  }
}

}  // namespace saker
