// Recognises a perceptron on rows or pixels whose hidden layer is wide and whose ends are narrow.
// Storing the hidden values would take longer than computing them.
#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "rules/regions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// The kernel keeps a row's outputs in registers, and a block takes its hidden units in turn.
constexpr int64_t kWidestEnd = 192;
constexpr int64_t kFewestRows = 2048;

struct DenseLayer {
  int64_t inputs;
  int64_t outputs;
  SimpleEpilogue epilogue;
};

std::optional<DenseLayer> denseLayerOf(const Rewrite& at, const Node* node) {
  const ScalarProgram* program = node != nullptr ? ops::epilogueOf(node->op) : nullptr;
  if (program == nullptr || at.compilation.precisionOf(*node) != Precision::Fp16) return {};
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
  const auto* conv = node->op.as<ops::Conv>();
  if (conv == nullptr || conv->groups != 1) return {};
  const WindowGeometry window = conv->geometry(at.shape(data), shape);
  const Ints ones(window.kernel.size(), 1);
  const bool isPointwise =
      window.kernel == ones && window.strides == ones && window.input == window.output;
  return isPointwise ? std::optional(DenseLayer{shape[1], shape[0], *epilogue}) : std::nullopt;
}

}  // namespace

Values fuseMlp(Rewrite& at) {
  const std::optional<DenseLayer> second =
      mayFuseRegion(at) ? denseLayerOf(at, &at.node) : std::nullopt;
  const Node* hidden = second ? at.soleProducer(at.input(ops::kData)) : nullptr;
  const std::optional<DenseLayer> first = denseLayerOf(at, hidden);
  if (!first || hidden->op.name() != at.node.op.name() || first->epilogue.addend() ||
      second->epilogue.addAfter ||
      (second->epilogue.addBefore && !at.sameShape(at.node.inputs.back(), at.output()))) {
    return {};
  }
  const int64_t end = std::max(first->inputs, second->outputs);
  if (end > kWidestEnd || first->outputs < 2 * end ||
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

}  // namespace saker::rules
