// One RoiAlign over a feature pyramid. Exporters write, for each level: find its boxes with
// NonZero, gather them, align them, and scatter the crops to their boxes' places.
#include <algorithm>
#include <functional>

#include "graph/ops/indexing.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/two_stage.hpp"
#include "graph/ops/views.hpp"
#include "rules/counted.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

using ops::PyramidRoiAlign;

// The NonZero of a list whose positions the value holds in their order, along its first axis.
const Node* positionsBehind(const Rewrite& at, ValueId value) {
  const int64_t length = at.shape(value).empty() ? 0 : at.shape(value)[0];
  const Node* node = at.producer(value);
  while (node != nullptr && elementCount(at.shape(value)) == length) {
    if (node->op.is<ops::NonZero>()) {
      return value == node->outputs[0] && at.rank(node->inputs[0]) == 1 ? node : nullptr;
    }
    if (!isReshapeOp(node->op) && !node->op.is<ops::Transpose>()) break;
    value = node->inputs[0];
    node = at.isStatic(value) && std::ranges::count(at.shape(value), length) > 0
               ? at.producer(value)
               : nullptr;
  }
  return nullptr;
}

// The value's padded data, if its first axis counts what `selection` found.
ValueId selectedBy(const Rewrite& at, ValueId value, const Node& selection) {
  const std::optional<Padded> padded = paddedOf(at, value);
  const Size found{1, selection.outputs[1], at.shape(selection.inputs[0])[0]};
  return padded && padded->countedAxis() == 0 && padded->shape[0] == found ? padded->data
                                                                           : kNoValue;
}

// The matrix [R,5] of whose selected rows the value holds the columns [first, end), maybe cast to
// integers.
ValueId boxesBehind(const Rewrite& at, ValueId value, const Node& selection, int64_t first,
                    int64_t end) {
  const int64_t rows = at.shape(selection.inputs[0])[0];
  const Node* node = at.producer(selectedBy(at, value, selection));
  while (node != nullptr && !node->op.is<ops::Slice>()) {
    const Instruction* cast = soleInstruction(node);
    const bool truncates = cast != nullptr && cast->function == Function::Cast &&
                           (cast->type == DType::Int64 || cast->type == DType::Int32);
    node = truncates || isReshapeOp(node->op) ? at.producer(node->inputs[0]) : nullptr;
  }
  if (node == nullptr || !at.hasSettledParameters(*node)) return kNoValue;
  const Node* gather = at.producer<ops::Gather>(node->inputs[0]);
  if (gather == nullptr || at.info(gather->inputs[0]).shape != Shape{rows, 5} ||
      at.info(gather->inputs[1]).shape != Shape{rows} ||
      normalizeAxis(gather->op.get<ops::Gather>().axis, 2) != 0 ||
      positionsBehind(at, gather->inputs[1]) != &selection) {
    return kNoValue;
  }
  const auto ranges = rangesOf(at, *node);
  const bool fits = ranges[0].size == rows && ranges[0].step == 1 && ranges[1].start == first &&
                    ranges[1].step == 1 && ranges[1].size == end - first;
  return fits && at.type(gather->inputs[0]) == DType::Float32 ? gather->inputs[0] : kNoValue;
}

// The selection that says to which row each of the scattered crops goes.
const Node* selectionOfRows(const Rewrite& at, ValueId indices) {
  const std::optional<Padded> padded = paddedOf(at, indices);
  const Node* expand = padded ? at.producer<ops::Expand>(padded->data) : nullptr;
  if (expand == nullptr || !at.isStatic(expand->inputs[0]) || at.rank(expand->inputs[0]) != 4) {
    return nullptr;
  }
  const Node* selection = positionsBehind(at, expand->inputs[0]);
  return selection && selectedBy(at, indices, *selection) != kNoValue ? selection : nullptr;
}

// What the crops are scattered into: zeros, or the crops of the levels so far.
struct Base {
  Sizes shape;
  const Node* earlier = nullptr;
};

std::optional<Base> baseOf(const Rewrite& at, ValueId value) {
  const auto isZeros = [&](ValueId zeros) { return uniformValue(at.constantOf(zeros)) == 0; };
  if (const std::optional<Padded> padded = paddedOf(at, value)) {
    const Node* earlier = at.producer<PyramidRoiAlign>(padded->data);
    if (earlier == nullptr && !isZeros(padded->data)) return {};
    return Base{padded->shape, earlier};
  }
  const Node* expand = at.producer<ops::Expand>(value);
  if (expand == nullptr || !isZeros(expand->inputs[0]) || at.rank(expand->inputs[0]) != 0)
    return {};
  const std::optional<Sizes> shape = sizesIn(at, expand->inputs[1]);
  return shape ? std::optional(Base{*shape}) : std::nullopt;
}

}  // namespace

Values alignOverPyramid(Rewrite& at) {
  const auto* scatter = at.node.op.as<ops::ScatterElements>();
  const Node* align = scatter != nullptr ? at.producer<ops::RoiAlign>(at.input(2)) : nullptr;
  if (align == nullptr || scatter->mode != ops::ScatterMode::Replace ||
      normalizeAxis(scatter->axis, 4) != 0 || !at.isStatic(align->inputs[0])) {
    return {};
  }
  const Node* selection = selectionOfRows(at, at.input(1));
  const std::optional<Base> base = baseOf(at, at.input(0));
  if (selection == nullptr || !base) return {};
  const ValueId boxes = boxesBehind(at, align->inputs[1], *selection, 1, 5);
  if (boxes == kNoValue || boxesBehind(at, align->inputs[2], *selection, 0, 1) != boxes) return {};
  const auto& level = align->op.get<ops::RoiAlign>();
  const ValueId map = align->inputs[0];
  const Shape crops{at.shape(boxes)[0], at.shape(map)[1], level.height, level.width};
  if (capacityOf(base->shape) != crops ||
      std::any_of(base->shape.begin() + 1, base->shape.end(), std::mem_fn(&Size::isCounted))) {
    return {};
  }

  PyramidRoiAlign op;
  Values inputs{boxes, at.scalar(DType::Int32, -1)};
  if (base->earlier != nullptr) {
    op = base->earlier->op.get<PyramidRoiAlign>();
    inputs = base->earlier->inputs;
    if (inputs[0] != boxes || op.levels.size() == PyramidRoiAlign::kMostLevels) return {};
  }
  const ValueId number = at.scalar(DType::Int32, static_cast<double>(op.levels.size()));
  const ValueId isChosen = at.cast(selection->inputs[0], DType::Bool);
  inputs[1] = at.apply(Function::Where, {isChosen, number, inputs[1]});
  inputs.push_back(map);
  op.levels.push_back(level);
  at.standFor({base->earlier != nullptr ? base->earlier : align, align, &at.node});
  return {unpadded(at, {at.add(op, inputs), base->shape})};
}

}  // namespace saker::rules
