// Recognises attention in the two products and the softmax that exporters write for it.
#include "graph/ops/attention.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/views.hpp"
#include "rules/attention_terms.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

bool isPlainProduct(const Rewrite& at, const Node* node) {
  if (node == nullptr || !node->op.is<ops::MatMul>() || node->inputs.size() != 2) return false;
  const ValueId result = node->outputs[0];
  if (!at.isStatic(result) || at.type(result) != DType::Float32 || at.rank(result) < 3)
    return false;
  const Shape& shape = at.shape(result);
  return std::all_of(node->inputs.begin(), node->inputs.end(), [&](ValueId input) {
    return at.isStatic(input) && at.rank(input) == rankOf(shape) &&
           std::equal(shape.begin(), shape.end() - 2, at.shape(input).begin());
  });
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
    const ValueId scores = unscaled(withoutTerms(softmax->inputs[0]));
    const Node* first = take(at_.soleProducer(skipReshapes(scores)));
    if (!isPlainProduct(at_, first) || !hasSameMatrices(first->outputs[0], softmax->inputs[0]))
      return {};
    if (guardsAgainstNan_ && !leavesEveryRowSomething()) return {};
    const auto terms = attentionTermsOf(at_, terms_, at_.shape(first->outputs[0]));
    if (!terms) return {};
    const ValueId query = unscaled(first->inputs[0]);
    const ValueId key = keysOf(unscaled(first->inputs[1]));
    const ValueId result =
        attention(query, key, transposed ? swapped(at_.input(0)) : at_.input(1), *terms);
    return {at_.reshapeTo(transposed ? swapped(result) : result, at_.shape(at_.output()))};
  }

 private:
  const Node* take(const Node* node) {
    if (node != nullptr) nodes_.push_back(node);
    return node;
  }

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
  bool guardsAgainstNan_ = false;
  std::vector<ScoreTerm> terms_;
};

}  // namespace

Values fuseAttention(Rewrite& at) {
  return isPlainProduct(at, &at.node) ? AttentionMatcher(at).fuse() : Values{};
}

}  // namespace saker::rules
