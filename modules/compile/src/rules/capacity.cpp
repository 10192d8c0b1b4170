// Runs a node on padded tensors where it treats the positions along the counted axis apart, or can
// be told to ignore the padding.
#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/views.hpp"
#include "rules/counted.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// Beyond these, work on the padding may cost more than a trip to the host for the count.
constexpr double kMostElements = 0x1p25;
constexpr double kMostProducts = 0x1p35;
// A constant that is expanded to its capacity is stored that way.
constexpr double kMostConstantElements = 0x1p20;

using Result = std::optional<Padded>;

double elementsIn(const Sizes& shape) {
  double elements = 1;
  for (const Size& size : shape) elements *= static_cast<double>(size.most());
  return elements;
}

bool isAffordable(const Sizes& shape, double most = kMostElements) {
  return std::ranges::count_if(shape, &Size::isCounted) == 1 && elementsIn(shape) >= 1 &&
         elementsIn(shape) <= most;
}

// Of the sizes' factors.
int64_t productOf(const Sizes& shape, size_t end) {
  Shape factors;
  for (size_t axis = 0; axis < end; ++axis) factors.push_back(shape[axis].factor);
  return elementCount(factors);
}

// Nothing where it depends on the count whether the shapes agree.
std::optional<Sizes> broadcast(Sizes first, Sizes second) {
  if (first.size() < second.size()) first.swap(second);
  second.insert(second.begin(), first.size() - second.size(), Size{1});
  for (size_t axis = 0; axis < first.size(); ++axis) {
    if (first[axis] == Size{1}) first[axis] = second[axis];
    if (second[axis] != Size{1} && second[axis] != first[axis]) return {};
  }
  return first;
}

// The visited node's op, with the first input given, and the others as they are.
ValueId repeatOn(Rewrite& at, ValueId first) {
  Values inputs = at.node.inputs;
  inputs[0] = first;
  return at.add(at.node.op, inputs);
}

Result countedAlong(const Rewrite& at, ValueId data, int axis, const Size& size) {
  Result result = paddedOf(at, data);
  if (result) result->shape[axis] = size;
  return result;
}

// With `filler` in place of the padding.
ValueId filled(Rewrite& at, const Padded& padded, double filler) {
  const int axis = padded.countedAxis().value();
  const auto integer = [&](int64_t number) {
    return at.constant(HostTensor::of<int64_t>({}, {number}));
  };
  Shape shape(padded.shape.size(), 1);
  shape[axis] = padded.shape[axis].most();
  const ValueId positions = at.add(ops::Range{}, {integer(0), integer(shape[axis]), integer(1)});
  const ValueId isValid =
      at.apply(Function::Less, {at.reshapeTo(positions, shape), valueOf(at, padded.shape[axis])});
  return at.apply(Function::Where, {isValid, padded.data, at.scalar(at.type(padded.data), filler)});
}

// What a reshaping node asks for, with -1 for the size that takes the rest.
std::optional<Sizes> requestedShape(const Rewrite& at, const Padded& data, int axis) {
  const auto* reshape = at.node.op.as<ops::Reshape>();
  if (reshape == nullptr) {
    if (!at.hasRank(at.output())) return {};
    Sizes inferred;
    for (const int64_t size : at.shape(at.output())) inferred.push_back({size});
    return inferred;
  }
  std::optional<Sizes> wanted = sizesIn(at, at.input(1));
  for (size_t i = 0; wanted && !reshape->allowZero && i < wanted->size(); ++i) {
    Size& size = (*wanted)[i];
    // A count of 0 would stand for the size of another axis.
    if (size.isCounted() && std::cmp_not_equal(i, axis)) return {};
    if (size == Size{0} && i < data.shape.size()) size = data.shape[i];
  }
  return wanted;
}

// The padding stays behind the valid elements if the axes before the counted one hold as many.
Result reshaped(Rewrite& at, const Padded& data, int axis) {
  Padded result{kNoValue, requestedShape(at, data, axis).value_or(Sizes{})};
  Sizes& shape = result.shape;
  const int64_t perCount = productOf(data.shape, data.shape.size());
  const auto rest = std::ranges::find(shape, Size{-1});
  if (rest != shape.end()) {
    const bool isCounted = !result.countedAxis();
    *rest = isCounted ? data.shape[axis] : Size{};
    rest->factor = 1;
  }
  const auto isPositive = [](const Size& size) { return size.factor > 0; };
  if (!std::ranges::all_of(shape, isPositive) || !isAffordable(shape)) return {};
  if (rest != shape.end()) rest->factor = perCount / productOf(shape, shape.size());
  const int counted = result.countedAxis().value();
  if (shape[counted].count != data.shape[axis].count ||
      productOf(shape, shape.size()) != perCount ||
      productOf(shape, counted) != productOf(data.shape, axis)) {
    return {};
  }
  result.data = at.reshapeTo(data.data, capacityOf(shape));
  return result;
}

// The views from a suppression's rows to `value` again, for other rows. They must keep the rows
// apart.
ValueId sameViewOf(Rewrite& at, ValueId value, ValueId rows) {
  const Node& node = *at.producer(value);
  if (!isViewOp(node.op)) return rows;
  if (at.rank(value) == 0 || at.rank(node.inputs[0]) == 0 ||
      at.shape(value)[0] != at.shape(node.inputs[0])[0]) {
    return kNoValue;
  }
  Values inputs = node.inputs;
  inputs[0] = sameViewOf(at, inputs[0], rows);
  if (inputs[0] == kNoValue) return kNoValue;
  if (node.op.is<ops::Slice>()) {
    return rangesOf(at, node)[0].step == 1 ? at.add(node.op, inputs) : kNoValue;
  }
  Shape shape = at.shape(value);
  shape[0] = at.shape(rows)[0];
  return isReshapeOp(node.op) ? at.reshapeTo(inputs[0], shape) : kNoValue;
}

// The first boxes that the suppression of one list keeps are those that it keeps with that limit.
Result suppressedUpTo(Rewrite& at, const Padded& data, int64_t limit) {
  const Node* node = selectionBehind(at, data.data);
  if (node == nullptr || !node->op.is<ops::NonMaxSuppression>() || at.usesOf(at.input(0)) != 1 ||
      data.shape[0] != Size{1, node->outputs[1], at.shape(node->outputs[0])[0]} ||
      elementCount(at.shape(node->inputs[1]), 0, 2) != 1) {
    return {};
  }
  Values inputs = node->inputs;
  inputs[2] = at.ints({limit});
  at.standFor({node, &at.node});
  const Values shorter = at.addMany(node->op, inputs, 2);
  return countedAlong(at, sameViewOf(at, data.data, shorter[0]), 0, {1, shorter[1], limit});
}

Result sliced(Rewrite& at, const Padded& data, int axis) {
  const Size& size = data.shape[axis];
  const HostTensor starts = at.constantOf(at.input(1));
  if (!starts || !at.isSettled(at.input(3)) || !at.isSettled(at.input(4))) return {};
  Ints axes = at.input(3) == kNoValue ? identityPermutation(static_cast<int>(starts.count()))
                                      : at.constantOf(at.input(3)).toInts();
  for (int64_t& each : axes) each = normalizeAxis(each, at.rank(data.data));
  if (std::ranges::find(axes, axis) == axes.end()) {
    return countedAlong(at, repeatOn(at, data.data), axis, size);
  }
  const Sizes ends = sizesIn(at, at.input(2)).value_or(Sizes{});
  const bool isDense = at.input(4) == kNoValue || uniformValue(at.constantOf(at.input(4))) == 1;
  if (axes.size() != 1 || ends.size() != 1 || uniformValue(starts) != 0 || !isDense) return {};
  const int64_t end = ends[0].factor;
  if (ends[0] == size || (!ends[0].isCounted() && end >= size.most())) return data;
  if (ends[0].isCounted() || end <= 0 || size.factor != 1) return {};
  if (Result shorter = suppressedUpTo(at, data, end)) return shorter;
  const ValueId count = at.apply(Function::Min, {size.count, at.ints({end})});
  return countedAlong(at, at.slice(data.data, axis, 0, end), axis, {1, count, end});
}

Result transposed(Rewrite& at, const Padded& data, int axis) {
  const Ints order = at.node.op.get<ops::Transpose>().permutationFor(at.rank(data.data));
  return countedAlong(at, repeatOn(at, data.data),
                      static_cast<int>(inversePermutation(order)[axis]), data.shape[axis]);
}

Result reduced(Rewrite& at, const Padded& data, int axis) {
  using Kind = ops::Reduce::Kind;
  if (!at.isSettled(at.input(1))) return {};
  const auto& op = at.node.op.get<ops::Reduce>();
  const auto gone = ops::Reduce::reducedAxes(at.rank(data.data), at.constantOf(at.input(1)));
  if (!gone[axis]) {
    const auto before = op.keepDims ? 0 : std::count(gone.begin(), gone.begin() + axis, true);
    return countedAlong(at, repeatOn(at, data.data), axis - static_cast<int>(before),
                        data.shape[axis]);
  }
  if (!isFloat(at.type(data.data)) || op.kind == Kind::Mean || op.kind == Kind::Product) return {};
  const double neutral = op.kind == Kind::Sum ? 0 : op.kind == Kind::Max ? -INFINITY : INFINITY;
  return paddedOf(at, repeatOn(at, filled(at, data, neutral)));
}

bool treatsApart(const Rewrite& at, int axis) {
  const Op& op = at.node.op;
  const int rank = at.rank(at.input(0));
  if (const auto* softmax = op.as<ops::Softmax>())
    return normalizeAxis(softmax->axis, rank) != axis;
  if (op.is<ops::Pad>() && at.hasSettledParameters(at.node)) {
    const auto pads =
        ops::Pad::amounts(rank, at.constantOf(at.input(1)), at.constantOf(at.input(3)));
    return pads.begin[axis] == 0 && pads.end[axis] == 0;
  }
  const ScalarProgram* epilogue = ops::epilogueOf(op);
  if (axis != 0 || epilogue == nullptr || !epilogue->empty())
    return op.is<ops::Pool>() && axis == 0;
  return !op.is<ops::MatMul>() || (rank >= 2 && at.rank(at.input(ops::kWeights)) <= 2);
}

// About what each result of a convolution or a product takes; 1 for other ops.
double productsPerResult(const Rewrite& at) {
  if (ops::epilogueOf(at.node.op) == nullptr) return 1;
  const Shape& weights = at.shape(at.input(ops::kWeights));
  if (!at.node.op.is<ops::Conv>()) return static_cast<double>(weights[0]);
  return static_cast<double>(elementCount(weights, 1, rankOf(weights)));
}

// Ops whose first input is the only one that may be counted.
Result fromFirstInput(Rewrite& at) {
  const Op& op = at.node.op;
  const Result data = paddedOf(at, at.input(0));
  const std::optional<int> axis = data ? data->countedAxis() : std::nullopt;
  const auto isFixed = [&](ValueId value) { return value == kNoValue || at.isStatic(value); };
  if (!axis || !std::all_of(at.node.inputs.begin() + 1, at.node.inputs.end(), isFixed)) return {};
  if (isReshapeOp(op)) return reshaped(at, *data, *axis);
  if (op.is<ops::Slice>()) return sliced(at, *data, *axis);
  if (op.is<ops::Transpose>()) return transposed(at, *data, *axis);
  if (op.is<ops::Reduce>()) return reduced(at, *data, *axis);
  if (!treatsApart(at, *axis)) return {};
  Result result = countedAlong(at, repeatOn(at, data->data), *axis, data->shape[*axis]);
  if (result && elementsIn(result->shape) * productsPerResult(at) > kMostProducts) return {};
  return result;
}

Result elementwise(Rewrite& at) {
  Values inputs;
  std::optional<Sizes> shape = Sizes{};
  for (const ValueId input : at.node.inputs) {
    const Result padded = paddedOf(at, input);
    if (padded) shape = broadcast(*shape, padded->shape);
    if (!padded || !shape) return {};
    inputs.push_back(padded->data);
  }
  return isAffordable(*shape) ? Result{{at.add(at.node.op, inputs), *shape}} : Result{};
}

Result expanded(Rewrite& at) {
  const Result data = paddedOf(at, at.input(0));
  const std::optional<Sizes> wanted = data ? sizesIn(at, at.input(1)) : std::nullopt;
  const std::optional<Sizes> shape = wanted ? broadcast(data->shape, *wanted) : std::nullopt;
  if (!shape ||
      !isAffordable(*shape, at.constantOf(data->data) ? kMostConstantElements : kMostElements)) {
    return {};
  }
  return Padded{at.add(ops::Expand{}, {data->data, at.ints(capacityOf(*shape))}), *shape};
}

Result joined(Rewrite& at) {
  const Result first = paddedOf(at, at.input(0));
  const std::optional<int> axis = first ? first->countedAxis() : std::nullopt;
  if (!axis || normalizeAxis(at.node.op.get<ops::Concat>().axis, at.rank(first->data)) == axis) {
    return {};
  }
  Values parts;
  for (const ValueId input : at.node.inputs) {
    const Result part = paddedOf(at, input);
    if (!part || part->shape[*axis] != first->shape[*axis]) return {};
    parts.push_back(part->data);
  }
  return countedAlong(at, at.add(at.node.op, parts), *axis, first->shape[*axis]);
}

// Negative indices count from the end of the valid positions, and the padding must be in range.
ValueId safeIndices(Rewrite& at, Padded indices, const Size& length) {
  if (selectionBehind(at, indices.data) != nullptr) return indices.data;
  if (length.isCounted()) {
    const ValueId given = at.cast(indices.data, DType::Int64);
    const ValueId isNegative = at.apply(Function::Less, {given, at.scalar(DType::Int64, 0)});
    const ValueId fromEnd = at.apply(Function::Add, {given, valueOf(at, length)});
    indices.data = at.apply(Function::Where, {isNegative, fromEnd, given});
  }
  return filled(at, indices, 0);
}

Result gathered(Rewrite& at) {
  const Result data = paddedOf(at, at.input(0));
  const Result indices = paddedOf(at, at.input(1));
  if (!data || !indices) return {};
  const int axis = normalizeAxis(at.node.op.get<ops::Gather>().axis, at.rank(data->data));
  Sizes shape = data->shape;
  shape.insert(shape.erase(shape.begin() + axis), indices->shape.begin(), indices->shape.end());
  if (!isAffordable(shape) || data->shape[axis].most() == 0) return {};
  if (data->isCountedAlong(axis) && !indices->countedAxis()) return {};
  const ValueId safe =
      indices->countedAxis() ? safeIndices(at, *indices, data->shape[axis]) : indices->data;
  return Padded{at.add(at.node.op, {data->data, safe}), shape};
}

// Of fixed data, as `data[mask]` is exported.
Result gatheredByCoordinates(Rewrite& at) {
  const Result indices = paddedOf(at, at.input(1));
  if (at.node.op.get<ops::GatherND>().batchAxes != 0 || !at.isStatic(at.input(0)) || !indices ||
      !indices->countedAxis() || indices->shape.back().isCounted()) {
    return {};
  }
  const Shape& data = at.shape(at.input(0));
  Sizes shape(indices->shape.begin(), indices->shape.end() - 1);
  for (size_t axis = indices->shape.back().factor; axis < data.size(); ++axis)
    shape.push_back({data[axis]});
  if (!isAffordable(shape) || elementCount(data) == 0) return {};
  return Padded{at.add(at.node.op, {at.input(0), safeIndices(at, *indices, Size{})}), shape};
}

// A padding that brings the counted axis to a fixed length, as exports give their boxes.
Result paddedToFixedLength(Rewrite& at) {
  const Result data = paddedOf(at, at.input(0));
  const std::optional<int> axis = data ? data->countedAxis() : std::nullopt;
  if (!axis || at.node.op.get<ops::Pad>().mode != ops::Pad::Mode::Constant ||
      !at.isSettled(at.input(2)) || at.input(3) != kNoValue)
    return {};
  Sizes amounts = amountsIn(at, at.input(1)).value_or(Sizes{});
  if (amounts.size() != 2 * data->shape.size()) return {};
  const Size& size = data->shape[*axis];
  const Size rest = std::exchange(amounts[data->shape.size() + *axis], {});
  if (rest.count != size.count || rest.factor != -size.factor || rest.offset < 1 ||
      std::ranges::count(amounts, Size{}) != std::ssize(amounts)) {
    return {};
  }
  const HostTensor given = at.constantOf(at.input(2));
  Ints pads(amounts.size());
  pads[data->shape.size() + *axis] = rest.offset - size.most();
  const ValueId whole = filled(at, *data, given && given.count() > 0 ? given.toScalar() : 0);
  return paddedOf(at, at.add(at.node.op, {whole, at.ints(pads), at.input(2)}));
}

Result countedUp(Rewrite& at) {
  const Sizes limit = sizesIn(at, at.input(1)).value_or(Sizes{});
  if (!isAffordable(limit, kMostConstantElements) ||
      uniformValue(at.constantOf(at.input(0))) != 0 ||
      uniformValue(at.constantOf(at.input(2))) != 1) {
    return {};
  }
  const ValueId most = at.constant(HostTensor::of<int64_t>({}, {limit[0].most()}));
  return Padded{at.add(ops::Range{}, {at.input(0), most, at.input(2)}), limit};
}

Result atCapacity(Rewrite& at) {
  const Op& op = at.node.op;
  if (op.is<ops::Elementwise>()) return elementwise(at);
  if (op.is<ops::Expand>()) return expanded(at);
  if (op.is<ops::Concat>()) return joined(at);
  if (op.is<ops::Gather>()) return gathered(at);
  if (op.is<ops::GatherND>()) return gatheredByCoordinates(at);
  if (op.is<ops::Range>()) return countedUp(at);
  if (op.is<ops::Pad>() && !at.isSettled(at.input(1))) return paddedToFixedLength(at);
  return fromFirstInput(at);
}

}  // namespace

Values computeAtCapacity(Rewrite& at) {
  if (at.compilation.gpu == nullptr || at.node.outputs.size() != 1) return {};
  const Result result = atCapacity(at);
  if (!result || (result->countedAxis() && !isAffordable(result->shape))) return {};
  return {unpadded(at, *result)};
}

// Their padded results grow, which changes nothing once those are cut to their counts.
Values selectAtCapacity(Rewrite& at) {
  const bool suppresses = at.node.op.is<ops::NonMaxSuppression>();
  if (!suppresses && !at.node.op.is<ops::NonZero>()) return {};
  const Result data = paddedOf(at, at.input(0));
  if (!data || !data->countedAxis()) return {};
  if (!suppresses) return at.addMany(at.node.op, {filled(at, *data, 0)}, 2);
  const Result scores = paddedOf(at, at.input(1));
  if (!scores || !data->isCountedAlong(1) || scores->shape[2] != data->shape[1]) return {};
  return at.addMany(at.node.op,
                    {data->data, scores->data, at.input(2), at.input(3), at.input(4),
                     valueOf(at, data->shape[1])},
                    2);
}

}  // namespace saker::rules
