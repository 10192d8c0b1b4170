// Mixing channels and averaging pixels commute.
#include "graph/ops/reduction.hpp"
#include "rules/convolutions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {

// The gates behind a bottleneck then read its narrow maps, and need not wait for the wide ones.
// Small maps are bound by latency, and do better in one region with their gates.
Values averageBeforeWidening(Rewrite& at) {
  constexpr int64_t kFewestElements = 1 << 22;
  constexpr int64_t kLeastWidening = 3;
  const auto* reduce = at.node.op.as<ops::Reduce>();
  if (reduce == nullptr || reduce->kind != ops::Reduce::Kind::Mean || !mayFoldLayers(at) ||
      !at.hasSettledParameters(at.node)) {
    return {};
  }
  const Node* conv = at.producer<ops::Conv>(at.input(0));
  if (conv == nullptr || !ops::epilogueOf(conv->op)->empty() || !hasConstantFilters(at, *conv) ||
      !isPointwise(at, *conv)) {
    return {};
  }
  const Shape wide = at.shape(at.input(0));
  std::vector<bool> pixels(wide.size(), true);
  pixels[0] = pixels[1] = false;
  if (ops::Reduce::reducedAxes(rankOf(wide), at.constantOf(at.node.input(1))) != pixels ||
      elementCount(wide) < kFewestElements ||
      wide[1] < kLeastWidening * at.shape(conv->inputs[ops::kData])[1]) {
    return {};
  }
  Values inputs = conv->inputs;
  inputs[ops::kData] =
      at.add(ops::Reduce{ops::Reduce::Kind::Mean}, {inputs[ops::kData], at.input(1)});
  const ValueId means = at.add(conv->op, inputs);
  return {reduce->keepDims ? means : at.reshapeTo(means, {wide[0], wide[1]})};
}

}  // namespace saker::rules
