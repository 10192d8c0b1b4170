// Moves transposes down until they meet and cancel. A transpose is a free view, but one that stands
// between a convolution and its bias, activation or padding keeps them from being fused.
#include <algorithm>

#include "graph/ops/linear.hpp"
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

// For each axis of `coarse`, the axes of `fine` that it is cut into; none if some are merged
// instead.
std::optional<std::vector<Ints>> cutsOf(const Shape& coarse, const Shape& fine) {
  std::vector<Ints> cuts(coarse.size());
  size_t next = 0;
  for (size_t axis = 0; axis < coarse.size(); ++axis) {
    int64_t size = 1;
    for (; next < fine.size() && (size < coarse[axis] || fine[next] == 1); ++next) {
      size *= fine[next];
      cuts[axis].push_back(static_cast<int64_t>(next));
    }
    if (size != coarse[axis]) return {};
  }
  return cuts;
}

// A product that treats each row by itself, so that rows can be reordered before it or after it.
bool multipliesRows(const Rewrite& at, const Node& node) {
  return node.op.is<ops::MatMul>() && node.inputs.size() <= ops::kBias + 1 &&
         at.hasRank(node.outputs[0]) && at.rank(node.inputs[ops::kWeights]) == 2;
}

// Reshapes and transposes, each read once, that lead from a convolution or product to a value.
struct ViewChain {
  const Node* linear = nullptr;
  std::vector<const Node*> views;  // in order
};

// A node of one input may also follow other elementwise work, as the end of an activation does.
ViewChain viewChainTo(const Rewrite& at, ValueId value) {
  constexpr size_t kLongest = 4;
  ViewChain chain;
  for (const Node* node = at.soleProducer(value); node != nullptr && at.isStatic(node->inputs[0]);
       node = at.soleProducer(node->inputs[0])) {
    const bool continues = node->op.is<ops::Elementwise>() && at.node.inputs.size() == 1;
    if (ops::epilogueOf(node->op) != nullptr || continues) return {node, std::move(chain.views)};
    if (chain.views.size() == kLongest ||
        (!isReshapeOp(node->op) && !node->op.is<ops::Transpose>()))
      break;
    chain.views.insert(chain.views.begin(), node);
  }
  return {};
}

bool keepsLastAxis(const Rewrite& at, const Node& view) {
  const Shape& before = at.shape(view.inputs[0]);
  const Shape& after = at.shape(view.outputs[0]);
  if (before.empty() || after.empty() || before.back() != after.back()) return false;
  const auto* transpose = view.op.as<ops::Transpose>();
  return transpose == nullptr ||
         transpose->permutationFor(rankOf(after)).back() == rankOf(after) - 1;
}

// `width` replaces the size of the last axis, which the views must then keep.
ValueId replayed(Rewrite& at, const ViewChain& chain, ValueId value, std::optional<int64_t> width) {
  for (const Node* view : chain.views) {
    at.standFor({view});
    Shape shape = at.shape(view->outputs[0]);
    if (width) shape.back() = *width;
    value = isReshapeOp(view->op) ? at.reshapeTo(value, shape) : at.add(view->op, {value});
  }
  return value;
}

// The visited node's result, with the views moved before the product.
ValueId withViewsHoisted(Rewrite& at, const ViewChain& chain, size_t input) {
  Values operands = chain.linear->inputs;
  operands[0] = replayed(at, chain, operands[0], at.shape(operands[0]).back());
  at.standFor({chain.linear});
  Values inputs = at.node.inputs;
  inputs[input] = at.add(chain.linear->op, operands);
  at.standFor({&at.node});
  return at.add(at.node.op, inputs);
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

// Cutting axes before the transpose lets the cut merge with a reshape there, which may have needed
// a copy by itself: [L,B,E] -> [L,B*H,D] -> [B*H,L,D] -> [B,H,L,D] never merges B with H.
Values sinkTransposeBelowSplitAxes(Rewrite& at) {
  if (!isReshapeOp(at.node.op) || !at.isStatic(at.output()) || !at.isStatic(at.input(0))) return {};
  const std::optional<Ints> permutation = permutationBehind(at, at.input(0));
  const Shape& result = at.shape(at.output());
  const auto cuts = permutation ? cutsOf(at.shape(at.input(0)), result) : std::nullopt;
  if (!cuts || cuts->empty()) return {};
  Ints order;  // the result's axes as the source has them
  for (const int64_t axis : inversePermutation(*permutation)) {
    order.insert(order.end(), (*cuts)[axis].begin(), (*cuts)[axis].end());
  }
  const ValueId cut = at.reshapeTo(at.producer(at.input(0))->inputs[0], permuted(result, order));
  return {at.transpose(cut, inversePermutation(order))};
}

Values sinkTransposeBelowProduct(Rewrite& at) {
  if (!multipliesRows(at, at.node)) return {};
  const std::optional<Ints> permutation = permutationBehind(at, at.input(0));
  if (!permutation || permutation->back() != rankOf(*permutation) - 1) return {};
  Values inputs = at.node.inputs;
  inputs[0] = at.producer(inputs[0])->inputs[0];
  return {at.transpose(at.add(at.node.op, inputs), *permutation)};
}

// A reshape of a transpose is mostly a copy, which need not hold what the slice drops.
Values sliceBeforeCopy(Rewrite& at) {
  if (!at.node.op.is<ops::Slice>() || at.usesOf(at.input(0)) != 1 ||
      at.producer<ops::Transpose>(beforeReshapes(at, at.input(0))) == nullptr) {
    return {};
  }
  const ValueId cut = cutBeforeReshapes(at, at.node);
  return cut != kNoValue ? Values{at.reshapeTo(cut, at.shape(at.output()))} : Values{};
}

// Brings elementwise work right behind the convolution or product that it reads through views.
Values clearViewsBeforeEpilogue(Rewrite& at) {
  if (!at.node.op.is<ops::Elementwise>()) return {};
  std::vector<ViewChain> chains;
  for (const ValueId input : at.node.inputs) {
    chains.push_back(at.sameShape(input, at.output()) ? viewChainTo(at, input) : ViewChain{});
    if (chains.back().linear != nullptr && chains.back().views.empty()) return {};
  }
  for (size_t i = 0; i < chains.size(); ++i) {
    const auto& [linear, views] = chains[i];
    if (linear == nullptr) continue;
    if (chains.size() == 1) {
      return {replayed(at, chains[i], at.add(at.node.op, linear->outputs), std::nullopt)};
    }
    const auto keepsRows = [&](const Node* view) { return keepsLastAxis(at, *view); };
    if (multipliesRows(at, *linear) && std::all_of(views.begin(), views.end(), keepsRows)) {
      return {withViewsHoisted(at, chains[i], i)};
    }
    if (views.size() == 1 && views[0]->op.is<ops::Transpose>()) {
      const Ints permutation = *permutationBehind(at, at.input(i));
      Values inputs;
      for (const ValueId input : at.node.inputs) {
        inputs.push_back(input == at.input(i) ? linear->outputs[0]
                                              : untransposed(at, input, permutation));
      }
      return {at.transpose(at.add(at.node.op, inputs), permutation)};
    }
  }
  return {};
}

}  // namespace saker::rules
