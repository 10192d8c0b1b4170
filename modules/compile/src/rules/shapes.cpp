// Folds the sizes that are known, also those picked from a shape that is not known whole.
#include "graph/ops/views.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// The sizes that a Shape node gives, some of them maybe unknown.
std::optional<Ints> sizesFrom(const Rewrite& at, const Node* node) {
  if (node == nullptr || !node->op.is<ops::ShapeOf>() || !at.hasRank(node->inputs[0])) return {};
  return node->op.get<ops::ShapeOf>().select(at.shape(node->inputs[0]));
}

// The positions in a list of `length` that a Gather or a Slice picks.
std::optional<Ints> pickedPositions(const Rewrite& at, int64_t length) {
  Ints positions;
  if (at.node.op.is<ops::Gather>() && at.constantOf(at.input(1))) {
    positions = at.constantOf(at.input(1)).toInts();
    for (int64_t& position : positions) position += position < 0 ? length : 0;
    return positions;
  }
  if (!at.node.op.is<ops::Slice>() || !at.hasSettledParameters(at.node)) return {};
  const std::vector<const TensorInfo*> inputs = at.graph().infos(at.node.inputs);
  const ops::Slice::Range range = ops::Slice::ranges(Inference(inputs, {})).front();
  for (int64_t i = 0; i < range.size; ++i) positions.push_back(range.start + i * range.step);
  return positions;
}

}  // namespace

Values foldKnownSizes(Rewrite& at) {
  std::optional<Ints> sizes = sizesFrom(at, &at.node);
  if (!sizes) {
    const std::optional<Ints> all = sizesFrom(at, at.producer(at.input(0)));
    const std::optional<Ints> positions = all ? pickedPositions(at, rankOf(*all)) : std::nullopt;
    if (positions) sizes = permuted(*all, *positions);
  }
  if (!sizes || !isKnown(*sizes)) return {};
  return {at.constant(Tensor::of<int64_t>(at.shape(at.output()), *sizes))};
}

}  // namespace saker::rules
