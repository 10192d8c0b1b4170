// Recognises attention in the two products and the softmax that exporters write for it.
#include "graph/ops/attention.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/views.hpp"
#include "rules/attention_terms.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// data / max(length of each row, least)
struct UnitRows {
  ValueId data;
  double least;
  std::vector<const Node*> nodes;
};

std::optional<UnitRows> unitRowsOf(const Rewrite& at, ValueId value) {
  constexpr double kFarBelowHalves = 1e-9;
  const Values quotient = operandsOf(at, value, Function::Div);
  if (quotient.empty() || at.usesOf(value) != 1 || !at.sameShape(quotient[0], value)) return {};
  UnitRows rows{quotient[0], 0, {at.producer(value)}};
  ValueId length = quotient[1];
  const auto skip = [&] { length = rows.nodes.emplace_back(at.producer(length))->inputs[0]; };
  if (at.producer<ops::Expand>(length) != nullptr) skip();
  const Instruction* floor = soleInstruction(at.producer(length));
  if (floor != nullptr && floor->function == Function::Clip && floor->b >= FLT_MAX) {
    rows.least = floor->a;
    skip();
  } else if (const Values sides = operandsOf(at, length, Function::Max); !sides.empty()) {
    rows.least = uniformValue(at.constantOf(sides[1])).value_or(1);
    skip();
  }
  if (rows.least < 0 || rows.least > kFarBelowHalves ||
      operandsOf(at, length, Function::Sqrt).empty())
    return {};
  skip();
  const Node* sum = at.producer<ops::Reduce>(length);
  if (sum == nullptr || !at.hasSettledParameters(*sum)) return {};
  const auto& reduce = sum->op.get<ops::Reduce>();
  const std::vector<bool> axes =
      ops::Reduce::reducedAxes(at.rank(sum->inputs[0]), at.constantOf(sum->input(1)));
  skip();
  if (reduce.kind != ops::Reduce::Kind::Sum || !reduce.keepDims ||
      operandsOf(at, length, Function::Mul) != Values(2, rows.data) || !axes.back() ||
      std::ranges::count(axes, true) != 1) {
    return {};
  }
  skip();
  return rows;
}

// Follows the scores back from the second product to the first.
class AttentionMatcher {
 public:
  explicit AttentionMatcher(Rewrite& at) : at_(at), nodes_{&at.node} {}

  Values fuse() {
    // The product may be written transposed, as values * transposed(weights).
    const Node* turn = at_.soleProducer<ops::Transpose>(at_.input(1));
    const bool transposed =
        turn != nullptr &&
        turn->op.get<ops::Transpose>().permutation == lastTwoSwapped(at_.input(1)) &&
        at_.soleProducer<ops::Softmax>(turn->inputs[0]) != nullptr;
    const Node* softmax = softmaxBehind(skipReshapes(transposed ? turn->inputs[0] : at_.input(0)));
    if (softmax == nullptr) return {};
    const auto& [axis, logarithm] = softmax->op.get<ops::Softmax>();
    const int rank = at_.rank(softmax->inputs[0]);
    if (logarithm || normalizeAxis(axis, rank) != rank - 1) return {};
    const ValueId scores =
        unscaled(withoutRowFactor(unscaled(withoutTerms(withoutFill(softmax->inputs[0])))));
    const Node* first = take(at_.soleProducer(skipReshapes(scores)));
    if (!isPlainProduct(at_, first) || !hasSameMatrices(first->outputs[0], softmax->inputs[0]))
      return {};
    if (rowFactor_ != kNoValue && !at_.sameShape(first->outputs[0], scores)) return {};
    if (fills_ && !addsOnlyFiniteConstants()) return {};
    ValueId seesKeys = kNoValue;
    if (guardsAgainstNan_ && !leavesEveryRowSomething()) {
      seesKeys = openHiddenRows(at_.shape(first->outputs[0]));
      if (seesKeys == kNoValue) return {};
    }
    const auto terms = attentionTermsOf(at_, terms_, at_.shape(first->outputs[0]));
    if (!terms) return {};
    const ValueId query = scaledRows(unscaled(first->inputs[0]), rowFactor_);
    const ValueId key = scaledRows(keysOf(unscaled(first->inputs[1])), kNoValue);
    ValueId result =
        attention(query, key, transposed ? swapped(at_.input(0)) : at_.input(1), *terms);
    if (seesKeys != kNoValue) {
      Shape shape = at_.shape(first->outputs[0]);
      shape.back() = at_.shape(result).back();
      result = at_.apply(Function::Where, {seesKeys, at_.reshapeTo(result, shape), number(0)});
    }
    return {at_.reshapeTo(transposed ? swapped(result) : result, at_.shape(at_.output()))};
  }

 private:
  const Node* take(const Node* node) {
    if (node != nullptr) nodes_.push_back(node);
    return node;
  }

  ValueId number(double value) { return at_.scalar(DType::Float32, value); }

  Ints lastTwoSwapped(ValueId value) const {
    Ints order = identityPermutation(at_.rank(value));
    std::swap(order.end()[-1], order.end()[-2]);
    return order;
  }

  ValueId swapped(ValueId value) {
    const Ints order = lastTwoSwapped(value);
    const Node* turn = at_.producer<ops::Transpose>(value);
    const bool undoes = turn != nullptr && turn->op.get<ops::Transpose>().permutation == order;
    return undoes ? turn->inputs[0] : at_.transpose(value, order);
  }

  // The batch axes may have been regrouped since the keys were transposed. They will be again.
  ValueId keysOf(ValueId columns) {
    const ValueId source = beforeReshapes(at_, columns);
    const bool regroups =
        at_.producer<ops::Transpose>(source) != nullptr && hasSameMatrices(source, columns);
    return swapped(regroups ? source : columns);
  }

  // PyTorch writes Where(IsNaN(weights), 0, weights), for rows that are masked whole.
  const Node* softmaxBehind(ValueId weights) {
    const Values choice = operandsOf(at_, weights, Function::Where);
    if (choice.empty()) return take(at_.soleProducer<ops::Softmax>(weights));
    const Values negation = operandsOf(at_, choice[0], Function::Xor);
    guardsAgainstNan_ = !negation.empty() && uniformValue(at_.constantOf(negation[1])) == 1.0 &&
                        operandsOf(at_, negation[0], Function::Equal) == Values(2, choice[2]) &&
                        uniformValue(at_.constantOf(choice[1])) == 0.0 &&
                        at_.sameShape(weights, choice[2]);
    const bool isAlone =
        guardsAgainstNan_ && at_.usesOf(weights) == 1 && at_.usesOf(choice[2]) == 3;
    return isAlone ? take(at_.producer<ops::Softmax>(choice[2])) : nullptr;
  }

  // Terms that were computed from the queries and keys hide no row, and one constant may not.
  bool leavesEveryRowSomething() const {
    int hiding = 0;
    for (const ScoreTerm& term : terms_) {
      const HostTensor mask = at_.constantOf(term.value);
      if (!mask) {
        if (!isMadeOfProducts(term.value)) return false;
        continue;
      }
      const std::span<const float> values = mask.values<const float>();
      const size_t length = mask.rank() > 0 ? mask.shape().back() : 1;
      for (size_t start = 0; start < values.size(); start += length) {
        if (!std::isfinite(std::ranges::max(values.subspan(start, length)))) return false;
      }
      hiding += std::isfinite(std::ranges::min(values)) ? 0 : 1;
    }
    return hiding <= 1;
  }

  // For one mask that may hide whole rows. It hides none from here on, and the result tells which
  // it would have left a key. kNoValue if there are other terms.
  ValueId openHiddenRows(const Shape& scores) {
    if (terms_.size() != 1 || terms_[0].scores != scores || at_.rank(terms_[0].value) == 0)
      return kNoValue;
    ValueId& mask = terms_[0].value;
    const ValueId most = at_.add(ops::Reduce{ops::Reduce::Kind::Max}, {mask, at_.ints({-1})});
    const ValueId seesKeys = at_.apply(Function::Less, {number(-INFINITY), most});
    mask = at_.apply(Function::Where, {seesKeys, mask, number(0)});
    return seesKeys;
  }

  // Scores that a Bool replaces with a huge negative number get a mask that swallows them. A NaN
  // would not be swallowed, which in FP16 only makes the run go over to float32.
  ValueId withoutFill(ValueId value) {
    constexpr double kMostFill = -6e4;
    constexpr double kSwallows = -1e30;
    const Values choice = operandsOf(at_, value, Function::Where);
    if (choice.empty() || at_.usesOf(value) != 1 || !runsInHalf(at_) || !at_.isStatic(choice[0]))
      return value;
    const size_t filled = at_.constantOf(choice[1]) ? 1 : 2;
    const std::optional<double> fill = uniformValue(at_.constantOf(choice[filled]));
    if (!fill || !(*fill <= kMostFill) || !at_.sameShape(choice[3 - filled], value)) return value;
    Values mask{choice[0], number(0), number(0)};
    mask[filled] = number(std::min(*fill, kSwallows));
    terms_.push_back({at_.apply(Function::Where, mask), at_.shape(value)});
    fills_ = true;
    take(at_.producer(value));
    return choice[3 - filled];
  }

  // Besides the fill.
  bool addsOnlyFiniteConstants() const {
    return std::all_of(terms_.begin() + 1, terms_.end(), [&](const ScoreTerm& term) {
      const HostTensor constant = at_.constantOf(term.value);
      constexpr float kLarge = 1e20F;
      return constant && std::ranges::all_of(constant.values<const float>(),
                                             [](float each) { return std::abs(each) < kLarge; });
    });
  }

  // A constant for each head or query, such as a learnt temperature, goes into the queries.
  ValueId withoutRowFactor(ValueId value) {
    const Values factors = operandsOf(at_, value, Function::Mul);
    if (factors.empty() || at_.usesOf(value) != 1) return value;
    const size_t side = at_.constantOf(factors[0]) ? 1 : 0;
    const HostTensor factor = at_.constantOf(factors[1 - side]);
    if (!factor || factor.rank() == 0 || factor.shape().back() != 1 ||
        !at_.sameShape(factors[side], value)) {
      return value;
    }
    rowFactor_ = factors[1 - side];
    take(at_.producer(value));
    return factors[side];
  }

  // x / max(length of its row, least) becomes a norm, if no row of halves but zeros is that short.
  ValueId scaledRows(ValueId value, ValueId factor) {
    const std::optional<UnitRows> rows = runsInHalf(at_) ? unitRowsOf(at_, value) : std::nullopt;
    if (!rows) return factor == kNoValue ? value : at_.apply(Function::Mul, {value, factor});
    nodes_.insert(nodes_.end(), rows->nodes.begin(), rows->nodes.end());
    const auto width = static_cast<double>(at_.shape(value).back());
    ValueId scale = number(1 / std::sqrt(width));
    if (factor != kNoValue) scale = at_.apply(Function::Mul, {scale, factor});
    at_.standFor(rows->nodes);
    return at_.add(ops::LayerNorm{-1, static_cast<float>(rows->least * rows->least / width), false},
                   {rows->data, scale});
  }

  bool isMadeOfProducts(ValueId value, int depth = 0) const {
    const Node* node = depth < kMostDepth ? at_.producer(value) : nullptr;
    if (node == nullptr) return false;
    if (isViewOp(node->op)) return isMadeOfProducts(node->inputs[0], depth + 1);
    const Values parts = operandsOf(at_, value, Function::Add);
    const auto isSo = [&](ValueId part) { return isMadeOfProducts(part, depth + 1); };
    return parts.empty() ? node->op.is<ops::MatMul>() : std::ranges::all_of(parts, isSo);
  }

  bool hasSameMatrices(ValueId first, ValueId second) const {
    if (!at_.isStatic(first) || !at_.isStatic(second)) return false;
    const Shape& one = at_.shape(first);
    const Shape& other = at_.shape(second);
    return one.size() >= 2 && other.size() >= 2 &&
           std::equal(one.end() - 2, one.end(), other.end() - 2);
  }

  // Those that only regroup the batch axes.
  ValueId skipReshapes(ValueId value) {
    const Node* node = at_.soleProducer(value);
    const bool skips =
        node != nullptr && isReshapeOp(node->op) && hasSameMatrices(node->inputs[0], value);
    return skips ? take(node)->inputs[0] : value;
  }

  ValueId unscaled(ValueId value) {
    const Node* node = at_.soleProducer(value);
    if (node != nullptr && node->op.is<ops::Transpose>()) {
      const ValueId source = unscaled(node->inputs[0]);
      return source == node->inputs[0] ? value : at_.add(node->op, {source});
    }
    const Instruction* instruction = soleInstruction(node);
    const bool divides = instruction != nullptr && instruction->function == Function::Div;
    if (!divides && (instruction == nullptr || instruction->function != Function::Mul))
      return value;
    const size_t side = !divides && at_.constantOf(node->inputs[0]) ? 1 : 0;
    const std::optional<double> factor = uniformValue(at_.constantOf(node->inputs[1 - side]));
    if (!factor || *factor <= 0 || !at_.sameShape(node->inputs[side], value)) return value;
    scale_ *= divides ? 1 / *factor : *factor;
    return take(node)->inputs[side];
  }

  // Whether it comes from a product of as many elements, by reshapes, sums and factors.
  bool leadsToProduct(ValueId value, int64_t count, int depth = 0) const {
    const Node* node = depth < kMostDepth ? at_.soleProducer(value) : nullptr;
    if (node == nullptr || !at_.isStatic(value) || elementCount(at_.shape(value)) != count)
      return false;
    if (node->op.is<ops::MatMul>()) return true;
    const auto leads = [&](ValueId input) { return leadsToProduct(input, count, depth + 1); };
    return (isReshapeOp(node->op) || soleInstruction(node) != nullptr) &&
           std::ranges::any_of(node->inputs, leads);
  }

  ValueId withoutTerms(ValueId value) {
    const Node* node = at_.soleProducer(value);
    if (node == nullptr || !at_.isStatic(value)) return value;
    if (isReshapeOp(node->op)) return withoutTerms(take(node)->inputs[0]);
    const Values parts = operandsOf(at_, value, Function::Add);
    if (parts.empty() || std::ssize(terms_) == kMostDepth) return value;
    const auto rankOfPart = [&](ValueId part) {
      return std::pair(leadsToProduct(part, elementCount(at_.shape(value))), at_.depthOf(part));
    };
    const size_t side = rankOfPart(parts[1]) > rankOfPart(parts[0]) ? 1 : 0;
    if (!at_.sameShape(parts[side], value) || !at_.isStatic(parts[1 - side])) return value;
    terms_.push_back({parts[1 - side], at_.shape(value)});
    return withoutTerms(take(node)->inputs[side]);
  }

  // Merging the images with the heads before Q, K and V are cut apart would take a copy.
  ValueId cutBeforeMerging(ValueId value) {
    const Node* slice = at_.producer<ops::Slice>(beforeReshapes(at_, value));
    const ValueId cut = slice != nullptr ? cutBeforeReshapes(at_, *slice) : kNoValue;
    return cut != kNoValue ? cut : value;
  }

  ValueId attention(ValueId query, ValueId key, ValueId values, const AttentionTerms& terms) {
    Values inputs;
    for (const ValueId value : {query, key, values}) {
      const Shape& shape = at_.shape(value);
      inputs.push_back(at_.reshapeTo(cutBeforeMerging(value), {terms.batch[0], terms.batch[1],
                                                               shape.end()[-2], shape.back()}));
    }
    inputs.insert(inputs.end(), terms.inputs.begin(), terms.inputs.end());
    at_.standFor(nodes_);
    return at_.add(ops::Attention{static_cast<float>(scale_)}, inputs);
  }

  static constexpr int kMostDepth = 8;

  Rewrite& at_;
  std::vector<const Node*> nodes_;
  double scale_ = 1;
  ValueId rowFactor_ = kNoValue;
  bool guardsAgainstNan_ = false;
  bool fills_ = false;  // whether the first term stands for a choice
  std::vector<ScoreTerm> terms_;
};

}  // namespace

Values fuseAttention(Rewrite& at) {
  return isPlainProduct(at, &at.node) ? AttentionMatcher(at).fuse() : Values{};
}

}  // namespace saker::rules
