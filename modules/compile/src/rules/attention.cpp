// Recognises attention in the two products and the softmax that exporters write for it.
#include "graph/ops/attention.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/views.hpp"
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
    const ValueId scores = unscaled(skipReshapes(unmasked(skipReshapes(softmax->inputs[0]))));
    const Node* first = take(at_.soleProducer(skipReshapes(scores)));
    if (!isPlainProduct(at_, first)) return {};
    if (guardsAgainstNan_ && !leavesEveryRowSomething()) return {};
    const ValueId query = unscaled(first->inputs[0]);
    const ValueId key = swapped(unscaled(first->inputs[1]));
    const ValueId result = attention(query, key, transposed ? swapped(at_.input(0)) : at_.input(1));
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

  ValueId swapped(ValueId value) { return at_.transpose(value, lastTwoSwapped(value)); }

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

  bool leavesEveryRowSomething() const {
    if (mask_ == kNoValue) return true;
    const HostTensor mask = at_.constantOf(mask_);
    if (!mask) return false;
    const std::span<const float> values = mask.values<const float>();
    const size_t length = mask.rank() > 0 ? mask.shape().back() : 1;
    for (size_t start = 0; start < values.size(); start += length) {
      const std::span<const float> row = values.subspan(start, length);
      if (!std::isfinite(*std::max_element(row.begin(), row.end()))) return false;
    }
    return true;
  }

  // Those that only regroup the batch axes.
  ValueId skipReshapes(ValueId value) {
    const Node* node = at_.soleProducer(value);
    if (node == nullptr || !isReshapeOp(node->op) || !at_.isStatic(node->inputs[0])) return value;
    const Shape& before = at_.shape(node->inputs[0]);
    const Shape& after = at_.shape(value);
    const bool keepsMatrices = before.size() >= 2 && after.size() >= 2 &&
                               std::equal(before.end() - 2, before.end(), after.end() - 2);
    return keepsMatrices ? take(node)->inputs[0] : value;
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

  ValueId unmasked(ValueId value) {
    const Values terms = operandsOf(at_, value, Function::Add);
    if (terms.empty() || at_.usesOf(value) != 1 || at_.rank(value) > 4) return value;
    const size_t side = at_.depthOf(terms[1]) > at_.depthOf(terms[0]) ? 1 : 0;
    if (!at_.sameShape(terms[side], value)) return value;
    if (uniformValue(at_.constantOf(terms[1 - side])) != 0.0) {
      mask_ = terms[1 - side];
      maskedShape_ = at_.shape(value);
    }
    return take(at_.producer(value))->inputs[side];
  }

  ValueId attention(ValueId query, ValueId key, ValueId values) {
    // A mask decides how the batch axes are grouped, as it broadcasts over them.
    Shape batch = mask_ != kNoValue ? maskedShape_ : at_.shape(at_.output());
    batch.resize(batch.size() - 2);
    const int64_t heads = batch.empty() ? 1 : batch.back();
    const auto grouped = [&](ValueId value) {
      const Shape& shape = at_.shape(value);
      return at_.reshapeTo(value,
                           {elementCount(batch) / heads, heads, shape.end()[-2], shape.back()});
    };
    const Values inputs{grouped(query), grouped(key), grouped(values), mask_};
    at_.standFor(nodes_);
    return at_.add(ops::Attention{static_cast<float>(scale_)}, inputs);
  }

  Rewrite& at_;
  std::vector<const Node*> nodes_;
  double scale_ = 1;
  bool guardsAgainstNan_ = false;
  ValueId mask_ = kNoValue;
  Shape maskedShape_;
};

}  // namespace

Values fuseAttention(Rewrite& at) {
  return isPlainProduct(at, &at.node) ? AttentionMatcher(at).fuse() : Values{};
}

}  // namespace saker::rules
