// Folds padding, scales and shifts into convolutions, products and pooling.
#include <cmath>

#include "compile/operand_rules.hpp"
#include "core/limits.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

Window widened(Window window, const WindowGeometry& geometry, const ops::Pad::Amounts& amounts) {
  window.autoPad = AutoPad::Explicit;
  window.padsBegin = geometry.padsBegin;
  window.padsEnd = geometry.padsEnd;
  for (size_t axis = 0; axis < window.padsBegin.size(); ++axis) {
    window.padsBegin[axis] += amounts.begin[axis + 2];
    window.padsEnd[axis] += amounts.end[axis + 2];
  }
  return window;
}

bool isNeverNegative(const Rewrite& at, ValueId value) {
  const Instruction* last = soleInstruction(at.producer(value));
  return last != nullptr && (last->function == Function::Relu ||
                             (last->function == Function::Clip && last->a >= 0 && last->b >= 0));
}

// The pooling that takes in the padding around its input, if there is one that gives the same.
std::optional<ops::Pool> paddedPool(const Rewrite& at, const Node& pad,
                                    const ops::Pad::Amounts& amounts) {
  ops::Pool pool = at.node.op.get<ops::Pool>();
  const WindowGeometry geometry = pool.geometry(at.shape(at.input(0)));
  pool.window = widened(pool.window, geometry, amounts);
  if (pool.ceilMode || at.node.outputs.size() != 1) return {};
  for (size_t axis = 0; axis < pool.kernel.size(); ++axis) {
    // Every window must still hold an element of the input.
    const int64_t widest = std::max(pool.window.padsBegin[axis], pool.window.padsEnd[axis]);
    if (widest >= pool.kernel[axis] || geometry.dilations[axis] != 1) return {};
    const bool hadPadding = geometry.padsBegin[axis] + geometry.padsEnd[axis] > 0;
    if (pool.kind == ops::Pool::Kind::Average && hadPadding && !pool.countPadding) return {};
  }
  if (pool.kind == ops::Pool::Kind::Max && zeroPadding(at, &pad) &&
      !isNeverNegative(at, pad.inputs[0])) {
    return {};
  }
  pool.countPadding = true;
  return pool;
}

// Whether a constant has one value, or one per index of `axis` of the output that it is broadcast
// to.
bool variesOnlyAlong(const Shape& constant, const Shape& output, int axis) {
  const int skipped = rankOf(output) - rankOf(constant);
  for (int i = 0; i < rankOf(constant); ++i) {
    if (constant[i] != 1 && (i + skipped != axis || constant[i] != output[axis])) return false;
  }
  return skipped >= 0;
}

// Applies a value per output channel to the weights.
ValueId scaledWeights(Rewrite& at, const Node& linear, Function function, ValueId perChannel) {
  const ValueId weights = linear.inputs[ops::kWeights];
  if (linear.op.is<ops::MatMul>()) return at.apply(function, {weights, perChannel});
  const Shape& shape = at.shape(weights);
  const auto* transposed = linear.op.as<ops::ConvTranspose>();
  const int64_t groups = transposed != nullptr ? transposed->groups : shape[0];
  const int64_t columns = transposed != nullptr ? shape[1] : 1;
  const ValueId grouped = at.reshape(weights, {groups, shape[0] / groups, columns, -1});
  const ValueId factors = at.reshapeTo(perChannel, {groups, 1, columns, 1});
  return at.reshapeTo(at.apply(function, {grouped, factors}), shape);
}

}  // namespace

Values foldPadIntoWindow(Rewrite& at) {
  const auto* conv = at.node.op.as<ops::Conv>();
  if (conv == nullptr && !at.node.op.is<ops::Pool>()) return {};
  const Node* pad = at.producer(at.input(0));
  auto amounts = zeroPadding(at, pad);
  if (!amounts && conv == nullptr && at.node.op.get<ops::Pool>().kind == ops::Pool::Kind::Max) {
    amounts = paddingWith(at, pad, -INFINITY);
  }
  if (!amounts || !at.hasRank(at.output()) || !isKnown(spatialSizes(at.shape(at.output())))) {
    return {};
  }
  if (amounts->begin[0] + amounts->end[0] + amounts->begin[1] + amounts->end[1] != 0) return {};
  Values inputs = at.node.inputs;
  inputs[0] = pad->inputs[0];
  at.standFor({&at.node, pad});
  if (conv == nullptr) {
    const std::optional<ops::Pool> pool = paddedPool(at, *pad, *amounts);
    return pool ? Values{at.add(*pool, inputs)} : Values{};
  }
  ops::Conv padded = *conv;
  const WindowGeometry geometry = conv->geometry(at.shape(at.input(0)), at.shape(at.input(1)));
  padded.window = widened(conv->window, geometry, *amounts);
  for (size_t axis = 0; axis < geometry.kernel.size(); ++axis) {
    const int64_t widest = std::max(padded.window.padsBegin[axis], padded.window.padsEnd[axis]);
    const int64_t span = (geometry.kernel[axis] - 1) * geometry.dilations[axis];
    if (widest > span + limits::kPaddingBeyondWindow) return {};
  }
  return {at.add(padded, inputs)};
}

Values foldScaleAndShift(Rewrite& at) {
  const Instruction* instruction = soleInstruction(&at.node);
  if (instruction == nullptr || !isFloat(instruction->type)) return {};
  const Function function = instruction->function;
  const bool commutes = function == Function::Add || function == Function::Mul;
  if (!commutes && function != Function::Sub && function != Function::Div) return {};
  const size_t side = commutes && at.constantOf(at.input(0)) ? 1 : 0;
  const ValueId operand = at.input(1 - side);
  const Node* linear = at.soleProducer(at.input(side));
  const ScalarProgram* epilogue = linear != nullptr ? ops::epilogueOf(linear->op) : nullptr;
  if (epilogue == nullptr || !epilogue->empty() || !at.constantOf(operand)) return {};

  // Each fold copies the weights and the list of layers.
  constexpr size_t kMostFoldedLayers = 64;
  if (linear->layers.size() >= kMostFoldedLayers) return {};

  ValueId weights = linear->inputs[ops::kWeights];
  ValueId bias = linear->input(ops::kBias);
  if (!at.constantOf(weights) || !at.isSettled(bias) || at.rank(weights) < 2) return {};
  if (!at.hasRank(at.input(side))) return {};
  const Shape& shape = at.shape(at.input(side));
  const bool isProduct = linear->op.is<ops::MatMul>();
  const int axis = isProduct ? rankOf(shape) - 1 : 1;
  if (!variesOnlyAlong(at.shape(operand), shape, axis)) return {};

  const ValueId perChannel =
      at.add(ops::Expand{}, {at.reshape(operand, {-1}), at.ints({shape[axis]})});
  if (function == Function::Mul || function == Function::Div) {
    weights = scaledWeights(at, *linear, function, perChannel);
    if (bias != kNoValue) bias = at.apply(function, {bias, perChannel});
  } else {
    bias =
        at.apply(function, {bias != kNoValue ? bias : at.scalar(instruction->type, 0), perChannel});
  }
  at.standFor({linear, &at.node});
  return {at.add(linear->op, {linear->inputs[ops::kData], weights, bias})};
}

// Feature maps are stored with their channels last, so flattening them for a product is a copy.
// With the weights' rows in that order too it is a view. Few elements are not worth other weights.
Values flattenChannelsLast(Rewrite& at) {
  constexpr int64_t kFewestElements = 1 << 18;
  const Node* flatten = at.node.op.is<ops::MatMul>() ? at.soleProducer(at.input(0)) : nullptr;
  if (flatten == nullptr || !isReshapeOp(flatten->op) || at.compilation.gpu == nullptr) return {};
  const ValueId maps = flatten->inputs[0];
  const Node* source = at.producer(maps);
  const HostTensor weights = at.constantOf(at.input(ops::kWeights));
  if (source == nullptr || !at.isStatic(maps) || at.rank(maps) < 3 || !weights) return {};
  const Shape& shape = at.shape(maps);
  const int64_t pixels = elementCount(shape, 2, rankOf(shape));
  const Shape rows{shape[0], shape[1] * pixels};
  if (pixels == 1 || elementCount(rows) < kFewestElements || weights.rank() != 2 ||
      at.info(at.input(0)).shape != rows) {
    return {};
  }
  const Support support =
      supportOf(*at.compilation.gpu, source->op, at.graph().infos(source->inputs),
                at.compilation.precisionOf(*source));
  if (ruleAt(support.outputs, 0).arrangement != Arrangement::ChannelsLast) return {};

  Values inputs = at.node.inputs;
  const ValueId byChannel = at.reshape(inputs[ops::kWeights], {shape[1], pixels, -1});
  inputs[ops::kWeights] = at.reshapeTo(at.transpose(byChannel, {1, 0, 2}), weights.shape());
  const ValueId planes = at.reshapeTo(maps, {shape[0], shape[1], pixels});
  inputs[ops::kData] = at.reshapeTo(at.transpose(planes, {0, 2, 1}), rows);
  return {at.add(at.node.op, inputs)};
}

}  // namespace saker::rules
