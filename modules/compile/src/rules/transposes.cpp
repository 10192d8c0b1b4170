// Moves transposes down until they meet and cancel. A transpose is a free view, but one that stands
// between a convolution and its bias, activation or padding keeps them from being fused.
#include "graph/ops/views.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// The permutation of the Transpose that writes the value.
std::optional<Ints> permutationBehind(const Rewrite& at, ValueId value) {
  const Node* transpose = at.producer<ops::Transpose>(value);
  if (transpose == nullptr || !at.hasRank(value)) return {};
  return transpose->op.get<ops::Transpose>().permutationFor(at.rank(value));
}

// What gives `value` when it is transposed. That costs nothing, as a view or a folded constant.
ValueId untransposed(Rewrite& at, ValueId value, const Ints& permutation) {
  Ints added = identityPermutation(rankOf(permutation) - at.rank(value));
  if (!added.empty()) value = at.add(ops::Unsqueeze{}, {value, at.ints(added)});
  return at.transpose(value, inversePermutation(permutation));
}

// The permutation behind the node's computed inputs, if all those of the output's rank share one.
std::optional<Ints> commonPermutation(const Rewrite& at) {
  if (!at.hasRank(at.output())) return {};
  std::optional<Ints> common;
  for (const ValueId input : at.node.inputs) {
    if (at.constantOf(input)) continue;
    const std::optional<Ints> permutation = permutationBehind(at, input);
    if (!permutation || rankOf(*permutation) != at.rank(at.output())) return {};
    if (common && common != permutation) return {};
    common = permutation;
  }
  return common;
}

ValueId sunk(Rewrite& at, const Op& op, const Ints& permutation) {
  Values inputs;
  for (const ValueId input : at.node.inputs) inputs.push_back(untransposed(at, input, permutation));
  return at.transpose(at.add(op, inputs), permutation);
}

}  // namespace

Values mergeTransposes(Rewrite& at) {
  const auto* transpose = at.node.op.as<ops::Transpose>();
  const std::optional<Ints> earlier = transpose ? permutationBehind(at, at.input(0)) : std::nullopt;
  if (!earlier) return {};
  const Ints later = transpose->permutationFor(rankOf(*earlier));
  return {at.transpose(at.producer(at.input(0))->inputs[0], permuted(*earlier, later))};
}

Values sinkTransposeBelowElementwise(Rewrite& at) {
  if (!at.node.op.is<ops::Elementwise>()) return {};
  const std::optional<Ints> permutation = commonPermutation(at);
  return permutation ? Values{sunk(at, at.node.op, *permutation)} : Values{};
}

Values sinkTransposeBelowConcat(Rewrite& at) {
  const auto* concat = at.node.op.as<ops::Concat>();
  const std::optional<Ints> permutation = concat ? commonPermutation(at) : std::nullopt;
  if (!permutation) return {};
  const int64_t axis = (*permutation)[normalizeAxis(concat->axis, rankOf(*permutation))];
  return {sunk(at, ops::Concat{axis}, *permutation)};
}

Values sinkTransposeBelowPad(Rewrite& at) {
  if (!at.node.op.is<ops::Pad>() || !at.hasSettledParameters(at.node)) return {};
  const std::optional<Ints> permutation = permutationBehind(at, at.input(0));
  if (!permutation) return {};
  Ints axes = at.input(3) == kNoValue ? identityPermutation(rankOf(*permutation))
                                      : at.constantOf(at.input(3)).toInts();
  for (int64_t& axis : axes) axis = (*permutation)[normalizeAxis(axis, rankOf(*permutation))];
  const ValueId source = at.producer(at.input(0))->inputs[0];
  const ValueId padded = at.add(at.node.op, {source, at.input(1), at.input(2), at.ints(axes)});
  return {at.transpose(padded, *permutation)};
}

}  // namespace saker::rules
