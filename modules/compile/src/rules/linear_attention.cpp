// Recognises attention without a softmax. Models append a channel of ones to the values, so that
// the same two products also give each query's total weight, and divide by that.
#include <algorithm>

#include "graph/ops/attention.hpp"
#include "rules/regions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

constexpr int64_t kMostChannels = 64;

// Follows a quotient back to the queries, keys and values. Their channels are on `axis`, one of the
// last two; all is written transposed if that is not the last.
class LinearAttentionMatcher {
 public:
  LinearAttentionMatcher(Rewrite& at, int axis)
      : at_(at), axis_(axis), transposed_(axis + 1 < at.rank(at.output())), nodes_{&at.node} {}

  Values fuse() {
    ops::LinearAttention op;
    const int64_t width = at_.shape(at_.output())[axis_];
    const ValueId whole = sliced(at_.input(0), 0, width);
    if (whole == kNoValue || at_.usesOf(whole) != 2 || at_.shape(whole)[axis_] != width + 1 ||
        sliced(withoutNumber(at_.input(1), op.epsilon), width, 1) != whole) {
      return {};
    }
    const auto [query, summary] = factorsOf(at_.producer(whole));
    if (summary == kNoValue) return {};
    const auto [turnedKey, extended] = factorsOf(at_.soleProducer(summary));
    const ValueId value = extended != kNoValue ? withoutOnes(extended) : kNoValue;
    const auto isOrdinary = [&](ValueId each) { return hasOrdinarySize(at_, each); };
    if (value == kNoValue || std::max(width, at_.shape(query)[axis_]) > kMostChannels ||
        !std::ranges::all_of(Values{query, turnedKey, value}, isOrdinary)) {
      return {};
    }
    op.rectifies = isRectified(query) && isRectified(turnedKey);
    const auto source = [&](ValueId each) { return op.rectifies ? unrectified(each) : each; };
    const Values inputs{headsOf(source(query), transposed_),
                        headsOf(source(turnedKey), !transposed_), headsOf(value, transposed_)};
    at_.standFor(nodes_);
    const ValueId result = at_.add(op, inputs);
    return {at_.reshapeTo(transposed_ ? at_.transpose(result, {0, 1, 3, 2}) : result,
                          at_.shape(at_.output()))};
  }

 private:
  const Node* take(const Node* node) { return nodes_.emplace_back(node); }

  // What the value is these channels of, or kNoValue.
  ValueId sliced(ValueId value, int64_t first, int64_t count) {
    const Node* slice = at_.soleProducer<ops::Slice>(value);
    if (slice == nullptr || !at_.hasSettledParameters(*slice) || !at_.isStatic(slice->inputs[0]))
      return kNoValue;
    const std::vector<ops::Slice::Range> ranges = rangesOf(at_, *slice);
    Shape expected = at_.shape(slice->inputs[0]);
    if (rankOf(expected) != at_.rank(at_.output())) return kNoValue;
    expected[axis_] = count;
    const auto isForward = [](const ops::Slice::Range& range) { return range.step == 1; };
    const bool fits = at_.shape(value) == expected && ranges[axis_].start == first &&
                      std::ranges::all_of(ranges, isForward);
    return fits ? take(slice)->inputs[0] : kNoValue;
  }

  ValueId withoutNumber(ValueId value, float& number) {
    const Values terms = operandsOf(at_, value, Function::Add);
    if (terms.empty() || at_.usesOf(value) != 1) return value;
    const size_t side = at_.constantOf(terms[0]) ? 1 : 0;
    const std::optional<double> added = uniformValue(at_.constantOf(terms[1 - side]));
    if (!added || !at_.sameShape(terms[side], value)) return value;
    number = static_cast<float>(*added);
    return take(at_.producer(value))->inputs[side];
  }

  // In the order that they have where nothing is transposed.
  std::pair<ValueId, ValueId> factorsOf(const Node* product) {
    if (!isPlainProduct(at_, product)) return {kNoValue, kNoValue};
    take(product);
    return {product->inputs[transposed_ ? 1 : 0], product->inputs[transposed_ ? 0 : 1]};
  }

  ValueId withoutOnes(ValueId value) {
    const Node* node = at_.soleProducer(value);
    if (node == nullptr || node->inputs.empty() || !at_.isStatic(node->inputs[0])) return kNoValue;
    Shape expected = at_.shape(value);
    --expected[axis_];
    const std::optional<ops::Pad::Amounts> padding = paddingWith(at_, node, 1);
    const bool appends = padding ? padding->end[axis_] == 1
                                 : node->op.is<ops::Concat>() && node->inputs.size() == 2 &&
                                       uniformValue(at_.constantOf(node->inputs[1])) == 1.0;
    return appends && at_.shape(node->inputs[0]) == expected ? take(node)->inputs[0] : kNoValue;
  }

  bool isRectified(ValueId value) const {
    if (const Node* turn = at_.soleProducer<ops::Transpose>(value))
      return isRectified(turn->inputs[0]);
    return at_.usesOf(value) == 1 && !operandsOf(at_, value, Function::Relu).empty();
  }

  ValueId unrectified(ValueId value) {
    const Node* node = take(at_.producer(value));
    if (!node->op.is<ops::Transpose>()) return node->inputs[0];
    return at_.add(node->op, {unrectified(node->inputs[0])});
  }

  ValueId headsOf(ValueId value, bool swaps) {
    const Shape shape = at_.shape(value);
    const ValueId heads = at_.reshapeTo(value, {elementCount(shape, 0, rankOf(shape) - 3),
                                                shape.end()[-3], shape.end()[-2], shape.back()});
    return swaps ? at_.transpose(heads, {0, 1, 3, 2}) : heads;
  }

  Rewrite& at_;
  int axis_;
  bool transposed_;
  std::vector<const Node*> nodes_;
};

}  // namespace

Values fuseLinearAttention(Rewrite& at) {
  const Instruction* quotient = soleInstruction(&at.node);
  if (quotient == nullptr || quotient->function != Function::Div || !mayFuseRegion(at) ||
      !hasOrdinarySize(at, at.output()) || at.rank(at.output()) < 3) {
    return {};
  }
  const int last = at.rank(at.output()) - 1;
  const Values result = LinearAttentionMatcher(at, last).fuse();
  return result.empty() ? LinearAttentionMatcher(at, last - 1).fuse() : result;
}

}  // namespace saker::rules
