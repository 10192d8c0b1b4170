// Regions of dense layers, on rows or pixels.
#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "rules/convolutions.hpp"
#include "rules/regions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// The kernel keeps a row's outputs in registers, and a block takes its hidden units in turn.
constexpr int64_t kWidestEnd = 192;
constexpr int64_t kFewestRows = 2048;
constexpr int64_t kRowUnit = 8;  // kernels read whole vectors

struct DenseLayer {
  int64_t inputs;
  int64_t outputs;
  SimpleEpilogue epilogue;
};

std::optional<DenseLayer> denseLayerOf(const Rewrite& at, const Node* node) {
  const ScalarProgram* program = node != nullptr ? ops::epilogueOf(node->op) : nullptr;
  // Not the BF16 that FP16 widens to.
  const Precision precision = floatPrecisionOf(at.compilation.options.precision);
  if (program == nullptr || !hasSixteenBits(precision) ||
      at.compilation.precisionOf(*node) != precision) {
    return {};
  }
  const HostTensor weights = at.constantOf(node->inputs[ops::kWeights]);
  const std::optional<SimpleEpilogue> epilogue = asSimpleEpilogue(*program);
  const ValueId data = node->inputs[ops::kData];
  if (!weights || weights.type() != DType::Float32 || !epilogue ||
      !at.isSettled(node->input(ops::kBias)) || !hasOrdinarySize(at, data) ||
      !hasOrdinarySize(at, node->outputs[0])) {
    return {};
  }
  const Shape& shape = weights.shape();
  if (node->op.is<ops::MatMul>() && shape.size() == 2)
    return DenseLayer{shape[0], shape[1], *epilogue};
  return isPointwise(at, *node) ? std::optional(DenseLayer{shape[1], shape[0], *epilogue})
                                : std::nullopt;
}

// The kernel fills up its last chunk of hidden units with zero weights, which make a NaN of an
// infinity. In FP16 such a frame is run again.
bool suitsHiddenChunks(const Rewrite& at, const DenseLayer& first) {
  constexpr int64_t kChunk = 64;
  return runsInHalf(at) || first.outputs % kChunk == 0;
}

}  // namespace

// A perceptron whose hidden layer is wide and whose ends are narrow. Storing the hidden values
// would take longer than computing them.
Values fuseMlp(Rewrite& at) {
  const std::optional<DenseLayer> second =
      mayJoinLayers(at) ? denseLayerOf(at, &at.node) : std::nullopt;
  const Node* hidden = second ? at.soleProducer(at.input(ops::kData)) : nullptr;
  const std::optional<DenseLayer> first = denseLayerOf(at, hidden);
  if (!first || hidden->op.name() != at.node.op.name() || first->epilogue.addend() ||
      second->epilogue.addAfter ||
      (second->epilogue.addBefore && !at.sameShape(at.node.inputs.back(), at.output()))) {
    return {};
  }
  const int64_t end = std::max(first->inputs, second->outputs);
  if (end > kWidestEnd || first->outputs < 2 * end || !suitsHiddenChunks(at, *first) ||
      elementCount(at.shape(at.output())) / second->outputs < kFewestRows) {
    return {};
  }
  std::vector<const Node*> joined{hidden, &at.node};
  std::vector<Node> body{*hidden, at.node};
  const Node* norm = at.soleProducer(hidden->inputs[ops::kData]);
  if (hidden->op.is<ops::MatMul>() && normalizesRows(at, norm)) {
    joined.push_back(norm);
    body.insert(body.begin(), *norm);
  }
  if (!fitsWorkspace(at, body)) return {};
  at.standFor(joined);
  return addRegion(at, ops::Fused::Pattern::Mlp, body);
}

// The widening layer that ends a residual block, and the narrowing one that starts the next. The
// wide maps must be stored for the shortcut, but need not be read back.
Values joinBottlenecks(Rewrite& at) {
  constexpr int64_t kMostOutputs = 128;
  const std::optional<DenseLayer> second =
      mayJoinLayers(at) && at.node.op.is<ops::Conv>() ? denseLayerOf(at, &at.node) : std::nullopt;
  const ValueId wide = at.input(ops::kData);
  const Node* widening = second && at.usesOf(wide) > 1 ? at.producer<ops::Conv>(wide) : nullptr;
  const std::optional<DenseLayer> first = denseLayerOf(at, widening);
  if (!first || second->epilogue.addend() || first->epilogue.addAfter ||
      (first->epilogue.addBefore && !at.sameShape(widening->inputs.back(), wide)) ||
      first->inputs > kWidestEnd || second->outputs > kMostOutputs ||
      first->outputs <= first->inputs || first->outputs < 2 * second->outputs ||
      first->outputs % kRowUnit != 0 || !suitsHiddenChunks(at, *first) ||
      elementCount(at.shape(wide)) / first->outputs < kFewestRows) {
    return {};
  }
  at.standFor({widening, &at.node});
  const Values results = addRegion(at, ops::Fused::Pattern::Mlp, {*widening, at.node}, true);
  return at.alsoReplace(wide, results[0]) ? Values{results[1]} : Values{};
}

// The norm's coefficients go into the layer, so that its kernel has only to divide each row of
// sums.
Values fuseNormIntoDense(Rewrite& at) {
  const std::optional<DenseLayer> dense =
      mayJoinLayers(at) && at.node.op.is<ops::MatMul>() ? denseLayerOf(at, &at.node) : std::nullopt;
  const Node* norm = dense ? at.soleProducer(at.input(ops::kData)) : nullptr;
  if (!normalizesRows(at, norm) || !runsInHalf(at) || at.node.inputs.size() > ops::kBias + 1 ||
      dense->inputs % kRowUnit != 0 ||
      !staysInHalfsRange(at.constantOf(at.input(ops::kWeights)), at.constantOf(norm->input(1)))) {
    return {};
  }
  ValueId weights = at.input(ops::kWeights);
  ValueId bias = at.input(ops::kBias);
  if (norm->input(2) != kNoValue) bias = at.add(ops::MatMul{}, {norm->input(2), weights, bias});
  if (norm->input(1) != kNoValue)
    weights = at.apply(Function::Mul, {weights, at.reshape(norm->input(1), {-1, 1})});
  std::vector<Node> body;
  Builder builder(at.graph(), body);
  builder.add(at.node.op, {builder.add(norm->op, {norm->inputs[0]}), weights, bias});
  if (!fitsWorkspace(at, body)) return {};
  at.standFor({&at.node, norm});
  return addRegion(at, ops::Fused::Pattern::NormDense, body);
}

}  // namespace saker::rules
