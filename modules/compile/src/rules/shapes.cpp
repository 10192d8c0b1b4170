// Folds the sizes that are known, also those picked from a shape that is not known whole.
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// The sizes that a Shape node gives, some of them maybe unknown.
std::optional<Ints> sizesFrom(const Rewrite& at, const Node* node) {
  if (node == nullptr || !node->op.is<ops::ShapeOf>() || !at.hasRank(node->inputs[0])) return {};
  return node->op.get<ops::ShapeOf>().select(at.shape(node->inputs[0]));
}

}  // namespace

Values foldKnownSizes(Rewrite& at) {
  std::optional<Ints> sizes = sizesFrom(at, &at.node);
  if (!sizes) {
    const std::optional<Ints> all = sizesFrom(at, at.producer(at.input(0)));
    const std::optional<Ints> positions =
        all ? pickedPositions(at.graph(), at.node, rankOf(*all)) : std::nullopt;
    if (positions) sizes = permuted(*all, *positions);
  }
  if (!sizes || !isKnown(*sizes)) return {};
  return {at.constant(HostTensor::of<int64_t>(at.shape(at.output()), *sizes))};
}

}  // namespace saker::rules
