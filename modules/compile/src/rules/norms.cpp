// Recognises layer and RMS normalisation that is spelled out, and gives it its neighbours.
#include <algorithm>

#include "graph/ops/group_norm.hpp"
#include "graph/ops/reduction.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// Follows (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon) back from its last operation.
class NormMatcher {
 public:
  explicit NormMatcher(Rewrite& at) : at_(at) {}

  Values fuse(ValueId centred, ValueId deviation) {
    const Values root = take(deviation, Function::Sqrt);
    const Values terms = root.empty() ? Values{} : take(root[0], Function::Add);
    if (terms.empty()) return {};
    const size_t side = at_.constantOf(terms[0]) ? 1 : 0;
    const std::optional<double> epsilon = uniformValue(at_.constantOf(terms[1 - side]));
    if (!epsilon || !isSquareOf(averaged(terms[side]), centred)) return {};
    if (at_.shape(centred) != at_.shape(at_.output())) return {};

    ops::LayerNorm norm{0, static_cast<float>(*epsilon), false};
    const std::vector<bool> axes = axes_;
    ValueId data = centred;
    const Values parts = operandsOf(at_, centred, Function::Sub);
    if (!parts.empty() && averaged(parts[1]) == parts[0] && axes_ == axes) {
      data = take(centred, Function::Sub)[0];
      norm.subtractMean = true;
    }
    // The normalised axes go last, by views.
    Ints order = identityPermutation(at_.rank(data));
    norm.axis =
        std::stable_partition(order.begin(), order.end(), [&](int64_t a) { return !axes[a]; }) -
        order.begin();
    if (norm.axis == rankOf(order)) return {};
    const ValueId ordered = at_.transpose(data, order);
    nodes_.insert(nodes_.begin(), &at_.node);
    at_.standFor(nodes_);
    return {at_.transpose(at_.add(norm, {ordered}), inversePermutation(order))};
  }

  Values take(ValueId value, Function function) {
    Values operands = operandsOf(at_, value, function);
    if (!operands.empty()) nodes_.push_back(at_.producer(value));
    return operands;
  }

 private:
  // What `value` is the mean of, over the axes that are then in `axes_`.
  ValueId averaged(ValueId value) {
    const Node* node = at_.producer<ops::Reduce>(value);
    if (node == nullptr || !at_.hasSettledParameters(*node)) return kNoValue;
    const auto& reduce = node->op.get<ops::Reduce>();
    if (reduce.kind != ops::Reduce::Kind::Mean || !reduce.keepDims) return kNoValue;
    axes_ = ops::Reduce::reducedAxes(at_.rank(value), at_.constantOf(node->input(1)));
    nodes_.push_back(node);
    return node->inputs[0];
  }

  bool isSquareOf(ValueId square, ValueId value) {
    if (take(square, Function::Mul) == Values{value, value}) return true;
    const Values power = take(square, Function::Pow);
    return !power.empty() && power[0] == value && uniformValue(at_.constantOf(power[1])) == 2.0;
  }

  Rewrite& at_;
  std::vector<const Node*> nodes_;
  std::vector<bool> axes_;
};

// Whether a constant varies only along the normalised axes, and adds nothing to the shape.
bool fitsNorm(const Rewrite& at, const Node& norm, ValueId constant) {
  const Shape& data = at.shape(norm.inputs[0]);
  const Shape& shape = at.shape(constant);
  const int first = normalizeAxis(norm.op.get<ops::LayerNorm>().axis, rankOf(data));
  const int before = std::max(0, first - (rankOf(data) - rankOf(shape)));
  return broadcastShapes(data, shape) == data && elementCount(shape, 0, before) == 1;
}

}  // namespace

Values fuseLayerNorm(Rewrite& at) {
  const Instruction* last = soleInstruction(&at.node);
  if (last == nullptr || last->type != DType::Float32 || !at.hasRank(at.output())) return {};
  if (last->function == Function::Div) return NormMatcher(at).fuse(at.input(0), at.input(1));
  if (last->function != Function::Mul) return {};
  for (const size_t side : {0, 1}) {
    NormMatcher matcher(at);
    Values divisor = matcher.take(at.input(1 - side), Function::Reciprocal);
    const Values quotient = matcher.take(at.input(1 - side), Function::Div);
    if (!quotient.empty() && uniformValue(at.constantOf(quotient[0])) == 1.0)
      divisor = {quotient[1]};
    if (!divisor.empty()) return matcher.fuse(at.input(side), divisor[0]);
  }
  return {};
}

// PyTorch writes an instance norm between two reshapes, which hold the maps to one layout.
Values fuseGroupNorm(Rewrite& at) {
  const Node* norm =
      isReshapeOp(at.node.op) ? at.soleProducer<ops::GroupNorm>(at.input(0)) : nullptr;
  const Node* grouping = norm != nullptr ? at.producer(norm->inputs[0]) : nullptr;
  if (grouping == nullptr || !isReshapeOp(grouping->op) || !at.isStatic(at.input(0)) ||
      !at.sameShape(grouping->inputs[0], at.output()) || at.rank(at.output()) < 2) {
    return {};
  }
  ops::GroupNorm op = norm->op.get<ops::GroupNorm>();
  const Shape& maps = at.shape(at.output());
  const Shape& grouped = at.shape(at.input(0));
  if (grouped[0] != maps[0] || grouped[1] == 0 || maps[1] % grouped[1] != 0) return {};
  op.groups = op.groupCount(grouped[1]);
  at.standFor({norm, grouping, &at.node});
  const auto repeated = [&](ValueId each) {
    const ValueId column = at.reshapeTo(each, {grouped[1], 1});
    return at.reshape(at.add(ops::Expand{}, {column, at.ints({1, maps[1] / grouped[1]})}), {-1});
  };
  return {at.add(op, {grouping->inputs[0], repeated(norm->inputs[1]), repeated(norm->inputs[2])})};
}

Values foldScaleAndShiftIntoGroupNorm(Rewrite& at) {
  const std::optional<ChannelStep> step = channelStepOf(at, &at.node);
  const Node* norm = step ? at.soleProducer<ops::GroupNorm>(step->data) : nullptr;
  if (norm == nullptr || !at.constantOf(norm->inputs[1]) || !at.constantOf(norm->inputs[2]))
    return {};
  const ValueId operand = at.reshape(step->operand, {-1});
  Values inputs = norm->inputs;
  if (step->scales()) inputs[1] = at.apply(step->function, {inputs[1], operand});
  inputs[2] = at.apply(step->function, {inputs[2], operand});
  at.standFor({norm, &at.node});
  return {at.add(norm->op, inputs)};
}

Values foldScaleAndShiftIntoNorm(Rewrite& at) {
  const Instruction* instruction = soleInstruction(&at.node);
  if (instruction == nullptr || !at.hasRank(at.output())) return {};
  const bool scales = instruction->function == Function::Mul;
  if (!scales && instruction->function != Function::Add) return {};
  const size_t side = at.constantOf(at.input(0)) ? 1 : 0;
  const ValueId operand = at.input(1 - side);
  const Node* norm = at.soleProducer<ops::LayerNorm>(at.input(side));
  if (norm == nullptr || !at.constantOf(operand) || !fitsNorm(at, *norm, operand)) return {};
  ValueId scale = norm->input(1);
  ValueId bias = norm->input(2);
  if (!at.isSettled(scale) || !at.isSettled(bias)) return {};
  const auto with = [&](ValueId known) {
    return known == kNoValue ? operand : at.apply(instruction->function, {known, operand});
  };
  if (scales) scale = with(scale);
  if (!scales || bias != kNoValue) bias = with(bias);
  at.standFor({norm, &at.node});
  return {at.add(norm->op, {norm->inputs[0], scale, bias, norm->input(3)})};
}

// For a sum that no product took as its epilogue.
Values fuseResidualIntoNorm(Rewrite& at) {
  if (!at.node.op.is<ops::LayerNorm>() || at.input(3) != kNoValue) return {};
  const ValueId sum = at.input(0);
  Values terms = operandsOf(at, sum, Function::Add);
  if (terms.empty()) return {};
  if (!at.sameShape(terms[0], sum)) std::swap(terms[0], terms[1]);
  if (!at.sameShape(terms[0], sum)) return {};
  const bool sumIsRead = at.usesOf(sum) > 1;
  at.standFor({&at.node, at.producer(sum)});
  const Values results =
      at.addMany(at.node.op, {terms[0], at.input(1), at.input(2), terms[1]}, sumIsRead ? 2 : 1);
  if (sumIsRead && !at.alsoReplace(sum, results[1])) return {};
  return {results[0]};
}

}  // namespace saker::rules
