// Recognises layer and RMS normalisation that is spelled out, and gives it its neighbours.
#include <algorithm>
#include <set>

#include "graph/ops/group_norm.hpp"
#include "graph/ops/reduction.hpp"
#include "rules/regions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// The normalised axes go last, by views.
ValueId normalized(Rewrite& at, ValueId data, const std::vector<bool>& axes, ops::LayerNorm norm) {
  Ints order = identityPermutation(at.rank(data));
  norm.axis =
      std::stable_partition(order.begin(), order.end(), [&](int64_t a) { return !axes[a]; }) -
      order.begin();
  return at.transpose(at.add(norm, {at.transpose(data, order)}), inversePermutation(order));
}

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
    if (std::ranges::count(axes, true) == 0) return {};
    nodes_.insert(nodes_.begin(), &at_.node);
    at_.standFor(nodes_);
    return {normalized(at_, data, axes, norm)};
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

// Follows x * factor + (shift - mean(x) * factor) back, where the factor is the reciprocal of the
// deviation, maybe times a constant. TFLite's converters write this, and drop the axes of the
// statistics as they please: a value for each row keeps its order through any reshape.
class ShiftedNormMatcher {
 public:
  ShiftedNormMatcher(Rewrite& at, ValueId data) : at_(at), data_(data) {}

  Values fuse(ValueId factor, ValueId offset) {
    ValueId reciprocal = factor;
    const ValueId scale = takeConstant(reciprocal, Function::Mul);
    const std::optional<double> epsilon = epsilonBehind(reciprocal);
    if (!epsilon || !isSpread(reciprocal)) return {};

    // Once the offset is known to meet the right rows, its parts may have any shape.
    const bool isPerRow = isSpread(offset);
    const Values parts = take(isPerRow ? beforeReshapes(at_, offset) : offset, Function::Sub);
    if (parts.empty() || !at_.constantOf(parts[0])) return {};
    if (isPerRow && at_.constantOf(parts[0]).count() != 1) return {};
    const bool isScaled = scale != kNoValue;
    if (isScaled ? isPerRow : !isPerRow && !isSpread(parts[1])) return {};
    Values terms = take(isScaled ? parts[1] : beforeReshapes(at_, parts[1]), Function::Mul);
    if (terms.empty()) return {};
    if (beforeReshapes(at_, terms[0]) != mean_) std::swap(terms[0], terms[1]);
    const bool isSameFactor = isScaled
                                  ? terms[1] == factor && isSpread(terms[0])
                                  : beforeReshapes(at_, terms[1]) == beforeReshapes(at_, factor);
    if (beforeReshapes(at_, terms[0]) != mean_ || !isSameFactor) return {};

    nodes_.insert(nodes_.begin(), &at_.node);
    at_.standFor(nodes_);
    ValueId result = normalized(at_, data_, axes_, {0, static_cast<float>(*epsilon)});
    if (isScaled) result = at_.apply(Function::Mul, {result, scale});
    return {uniformValue(at_.constantOf(parts[0])) == 0.0 && at_.sameShape(result, at_.output())
                ? result
                : at_.apply(Function::Add, {result, parts[0]})};
  }

  Values take(ValueId value, Function function) {
    Values operands = operandsOf(at_, value, function);
    if (!operands.empty()) nodes_.push_back(at_.producer(value));
    return operands;
  }

 private:
  // If `value` is that function of a constant, gives the constant and becomes the other operand.
  ValueId takeConstant(ValueId& value, Function function) {
    const Values operands = take(value, function);
    for (size_t side = 0; side < operands.size(); ++side) {
      if (!at_.constantOf(operands[side])) continue;
      value = operands[1 - side];
      return operands[side];
    }
    return kNoValue;
  }

  // The node, if `value` is a mean of a tensor in the data's shape; `axes` gets those over 1 long.
  const Node* meanBehind(ValueId value, std::vector<bool>& axes) {
    const Node* node = at_.producer<ops::Reduce>(beforeReshapes(at_, value));
    if (node == nullptr || node->op.get<ops::Reduce>().kind != ops::Reduce::Kind::Mean ||
        !at_.hasSettledParameters(*node) || !at_.sameShape(node->inputs[0], data_)) {
      return nullptr;
    }
    axes = ops::Reduce::reducedAxes(at_.rank(data_), at_.constantOf(node->input(1)));
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (at_.shape(data_)[axis] == 1) axes[axis] = false;
    }
    nodes_.push_back(node);
    return node;
  }

  // Of 1 / sqrt(mean((x - mean(x))^2) + epsilon). Notes the mean and its axes.
  std::optional<double> epsilonBehind(ValueId value) {
    for (const Function function : {Function::Reciprocal, Function::Sqrt}) {
      const Values operands = take(beforeReshapes(at_, value), function);
      if (operands.empty()) return {};
      value = beforeReshapes(at_, operands[0]);
    }
    const HostTensor epsilon = at_.constantOf(takeConstant(value, Function::Add));
    const Node* variance = epsilon.count() == 1 ? meanBehind(value, axes_) : nullptr;
    const Values sides = variance != nullptr ? take(variance->inputs[0], Function::Mul) : Values{};
    const Values parts =
        !sides.empty() && sides[0] == sides[1] ? take(sides[0], Function::Sub) : Values{};
    if (parts.empty() || parts[0] != data_ || !isSpread(parts[1])) return {};
    std::vector<bool> axes;
    const Node* mean = meanBehind(parts[1], axes);
    if (mean == nullptr || mean->inputs[0] != data_ || axes != axes_) return {};
    mean_ = mean->outputs[0];
    return std::ranges::count(axes, true) > 0 ? uniformValue(epsilon) : std::nullopt;
  }

  // Whether it has a value for each row, in the shape that broadcasts over that row.
  bool isSpread(ValueId value) const {
    if (!at_.isStatic(value) || at_.rank(value) > at_.rank(data_)) return false;
    Shape shape = at_.shape(value);
    shape.insert(shape.begin(), axes_.size() - shape.size(), 1);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != (axes_[axis] ? 1 : at_.shape(data_)[axis])) return false;
    }
    return true;
  }

  Rewrite& at_;
  ValueId data_;
  ValueId mean_ = kNoValue;
  std::vector<bool> axes_;
  std::vector<const Node*> nodes_;
};

Values fuseShiftedNorm(Rewrite& at) {
  for (const size_t side : {0, 1}) {
    for (const size_t data : {0, 1}) {
      const Values product = operandsOf(at, at.input(side), Function::Mul);
      if (product.empty() || !at.isStatic(product[data])) continue;
      ShiftedNormMatcher matcher(at, product[data]);
      matcher.take(at.input(side), Function::Mul);
      Values result = matcher.fuse(product[1 - data], at.input(1 - side));
      if (!result.empty()) return result;
    }
  }
  return {};
}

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
  if (last->function == Function::Add) return fuseShiftedNorm(at);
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

// A GPU reads rows in vectors only if the coefficients have a value for each column.
Values spreadCoefficientsOfNorm(Rewrite& at) {
  constexpr int64_t kLongestRow = 1 << 14;
  const auto* norm = at.node.op.as<ops::LayerNorm>();
  if (norm == nullptr || at.compilation.gpu == nullptr || !at.isStatic(at.output())) return {};
  const Shape& shape = at.shape(at.output());
  const Shape row(shape.begin() + normalizeAxis(norm->axis, rankOf(shape)), shape.end());
  if (elementCount(row) <= 1 || elementCount(row) > kLongestRow) return {};
  Values inputs = at.node.inputs;
  for (const size_t input : {1, 2}) {
    const HostTensor coefficients = at.constantOf(at.input(input));
    if (coefficients && coefficients.count() == 1)
      inputs[input] = at.add(ops::Expand{}, {inputs[input], at.ints(row)});
  }
  return inputs != at.node.inputs ? at.addMany(*norm, inputs, at.node.outputs.size()) : Values{};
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

Values fuseActivationIntoGroupNorm(Rewrite& at) {
  const Instruction* last = soleInstruction(&at.node);
  if (last == nullptr || !isActivation(last->function) || last->type != DType::Float32 ||
      !mayFuseRegion(at) || !hasOrdinarySize(at, at.output())) {
    return {};
  }
  // With three different inputs, the region's are the norm's.
  const Node* norm = at.soleProducer<ops::GroupNorm>(at.input(0));
  if (norm == nullptr ||
      std::set(norm->inputs.begin(), norm->inputs.end()).size() != norm->inputs.size() ||
      at.compilation.precisionOf(*norm) != at.compilation.precisionOf(at.node)) {
    return {};
  }
  const std::vector<Node> body{*norm, at.node};
  if (!fitsWorkspace(at, body)) return {};
  at.standFor({norm, &at.node});
  return addRegion(at, ops::Fused::Pattern::GroupNormActivation, body);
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
