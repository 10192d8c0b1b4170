// Converters of the reductions, running sums and losses.
#include <cmath>

#include "graph/ops/cumulative.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/selection.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {
namespace {

using Kind = ops::Reduce::Kind;

// Over the node's axes.
Value reduceAs(const Call& node, Kind kind, const Value& x, bool keepDims) {
  const Value axes = node.attributeOrInput("axes", 1);
  const int64_t listed = axes ? axes.knownCount() : 0;
  if (!node.flag("noop_with_empty_axes") || listed > 0) {
    return emit(ops::Reduce{kind, keepDims}, {x, axes});
  }
  if (listed == 0) return x;
  // The list may turn out empty; with a new axis of size 1 in it, it never is.
  const Value reduced =
      x.unsqueeze({0}).reduce(kind, {0, where(less(axes, 0), axes, axes + 1)}, keepDims);
  return keepDims ? reduced.squeeze({0}) : reduced;
}

Value reduceAs(const Call& node, Kind kind, const Value& x) {
  return reduceAs(node, kind, x, node.flag("keepdims", true));
}

template <Kind kind>
Results reduce(const Call& node) {
  return reduceAs(node, kind, node.input(0));
}

Results reduceL1(const Call& node) {
  return reduceAs(node, Kind::Sum, compute(Function::Abs, node.input(0)));
}

Results reduceSumSquare(const Call& node) {
  return reduceAs(node, Kind::Sum, node.input(0) * node.input(0));
}

// For formulas that need floats, whatever the node's type.
template <Value (*formula)(const Call&, const Value&)>
Results inFloats(const Call& node) {
  const Value x = node.input(0);
  return formula(node, isFloat(x.type()) ? x : x.cast(DType::Float64)).cast(x.type());
}

Value l2(const Call& node, const Value& x) {
  return compute(Function::Sqrt, reduceAs(node, Kind::Sum, x * x));
}

Value logSum(const Call& node, const Value& x) {
  return compute(Function::Log, reduceAs(node, Kind::Sum, x));
}

Value logSumExp(const Call& node, const Value& x) {
  const Value largest = reduceAs(node, Kind::Max, x, true);
  const Value shift = where(less(compute(Function::Abs, largest), INFINITY), largest, 0);
  const Value shifted = logSum(node, compute(Function::Exp, x - shift));
  return shifted + shift.reshape({shifted.shape()});
}

template <bool largest>
Results argReduce(const Call& node) {
  return emit(ops::ArgReduce{node.integer("axis", 0), largest, node.flag("keepdims", true),
                             node.flag("select_last_index")},
              node.inputs());
}

template <bool product>
Results cumulative(const Call& node) {
  return emit(ops::Cumulative{product, node.flag("exclusive"), node.flag("reverse")},
              node.inputs());
}

// Inputs 1 and 2 of the node are the targets and the classes' weights.
Value likelihoodLoss(const Call& node, const Value& logarithms) {
  const Value given = node.input(1).cast(DType::Int64);
  const Value ignored = node.has("ignore_index") ? equal(given, node.integer("ignore_index"))
                                                 : negated(equal(given, given));
  const Value targets = where(ignored, 0, given);
  const Value picked =
      emit(ops::GatherElements{1}, {logarithms, targets.unsqueeze({1})}).squeeze({1});
  const Value classWeights = node.optional(2) ? node.input(2).gather(0, targets) : picked.scalar(1);
  const Value weights = where(ignored, 0, classWeights);
  const Value losses = where(ignored, 0, 0 - picked * weights);

  enum class Total : uint8_t { Mean, Sum, None };
  const auto total = node.choice<Total>(
      "reduction", {{"mean", Total::Mean}, {"sum", Total::Sum}, {"none", Total::None}});
  if (total == Total::None) return losses;
  const Value sum = losses.reduce(Kind::Sum, {}, false);
  return total == Total::Sum ? sum : sum / weights.reduce(Kind::Sum, {}, false);
}

Results negativeLogLikelihood(const Call& node) { return likelihoodLoss(node, node.input(0)); }

Results softmaxCrossEntropy(const Call& node) {
  const Value logarithms = emit(ops::Softmax{1, true}, {node.input(0)});
  return {likelihoodLoss(node, logarithms), logarithms};
}

constexpr OpRow kReductionsRows[] = {
    {"ArgMax", 1, argReduce<true>},
    {"ArgMin", 1, argReduce<false>},
    {"CumProd", 26, cumulative<true>},
    {"CumSum", 11, cumulative<false>},
    {"NegativeLogLikelihoodLoss", 12, negativeLogLikelihood},
    {"ReduceL1", 1, reduceL1},
    {"ReduceL2", 1, inFloats<l2>},
    {"ReduceLogSum", 1, inFloats<logSum>},
    {"ReduceLogSumExp", 1, inFloats<logSumExp>},
    {"ReduceMax", 1, reduce<Kind::Max>},
    {"ReduceMean", 1, reduce<Kind::Mean>},
    {"ReduceMin", 1, reduce<Kind::Min>},
    {"ReduceProd", 1, reduce<Kind::Product>},
    {"ReduceSum", 1, reduce<Kind::Sum>},
    {"ReduceSumSquare", 1, reduceSumSquare},
    {"SoftmaxCrossEntropyLoss", 12, softmaxCrossEntropy},
};

}  // namespace

OpRows reductionOps() { return kReductionsRows; }

}  // namespace saker::onnx
