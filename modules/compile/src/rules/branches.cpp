// Folds what stands beside, before or behind convolutions into them: parallel branches, a scale and
// shift of the input, and work on a concat of their results.
#include <algorithm>

#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "rules/convolutions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

WindowGeometry windowOf(const Rewrite& at, const Node& conv) {
  return conv.op.get<ops::Conv>().geometry(at.shape(conv.inputs[ops::kData]),
                                           at.shape(conv.inputs[ops::kWeights]));
}

// data * scale + shift, with a number of each for every channel.
struct ChannelAffine {
  ValueId data;
  ValueId scale;
  ValueId shift;
  std::vector<const Node*> nodes;  // none for the value itself
};

ChannelAffine affineBehind(Rewrite& at, ValueId value) {
  constexpr size_t kMostSteps = 4;
  const ValueId channels = at.ints({at.shape(value)[1]});
  const auto filled = [&](double number) {
    return at.add(ops::Expand{}, {at.scalar(DType::Float32, number), channels});
  };
  ChannelAffine affine{value, filled(1), filled(0)};
  while (affine.nodes.size() < kMostSteps) {
    const Node* node = at.soleProducer(affine.data);
    const std::optional<ChannelStep> step = channelStepOf(at, node);
    if (!step) break;
    const ValueId operand = at.reshape(step->operand, {-1});
    if (step->scales()) {
      affine.scale = at.apply(step->function, {affine.scale, operand});
    } else {
      const ValueId scaled = at.apply(Function::Mul, {operand, affine.scale});
      affine.shift = at.apply(step->function, {affine.shift, scaled});
    }
    affine.data = step->data;
    affine.nodes.push_back(node);
  }
  return affine;
}

bool endsInChannelStep(const Rewrite& at, ValueId value) {
  return channelStepOf(at, at.soleProducer(value)).has_value();
}

// A linear function of a convolution's data.
struct Branch {
  ValueId weights;
  ValueId bias;
  WindowGeometry window;
  std::vector<const Node*> nodes;
};

Branch branchOf(Rewrite& at, const Node& conv) {
  const ValueId bias = conv.input(ops::kBias);
  return {conv.inputs[ops::kWeights],
          bias != kNoValue ? bias : at.scalar(DType::Float32, 0),
          windowOf(at, conv),
          {&conv}};
}

// A scale and shift as filters of one tap, in the groups of `conv`.
std::optional<Branch> identityBeside(Rewrite& at, ValueId value, const Node& conv) {
  if (!endsInChannelStep(at, value)) return {};
  const ChannelAffine affine = affineBehind(at, value);
  if (affine.data != conv.inputs[ops::kData]) return {};
  Shape shape = at.shape(conv.inputs[ops::kWeights]);
  std::fill(shape.begin() + 2, shape.end(), 1);
  // Folded constants, unlike new ones, are shared by the plans for all sizes.
  const auto number = [&](int64_t each) {
    return at.scalar(DType::Int64, static_cast<double>(each));
  };
  const auto upTo = [&](int64_t end) {
    return at.add(ops::Range{}, {number(0), number(end), number(1)});
  };
  const ValueId own =
      at.apply(Function::Remainder, {at.reshape(upTo(shape[0]), {-1, 1}), number(shape[1])});
  const ValueId ones = at.cast(at.apply(Function::Equal, {own, upTo(shape[1])}), DType::Float32);
  const ValueId weights =
      at.reshapeTo(at.apply(Function::Mul, {ones, at.reshape(affine.scale, {-1, 1})}), shape);
  const WindowGeometry window =
      resolveWindow({}, spatialSizes(at.shape(value)), spatialSizes(shape));
  return Branch{weights, affine.shift, window, affine.nodes};
}

// The weights of `inner` for the taps of `outer`, if it has all of them.
ValueId embedded(Rewrite& at, const Branch& inner, const WindowGeometry& outer) {
  const WindowGeometry& window = inner.window;
  const size_t rank = window.kernel.size() + 2;
  Ints pads(2 * rank, 0);
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    const int64_t dilation = outer.dilations[axis];
    const int64_t before = outer.padsBegin[axis] - window.padsBegin[axis];
    pads[axis + 2] = before / dilation;
    pads[rank + axis + 2] = outer.kernel[axis] - window.kernel[axis] - before / dilation;
    const bool fits = before % dilation == 0 && window.strides[axis] == outer.strides[axis] &&
                      (window.kernel[axis] == 1 || window.dilations[axis] == dilation);
    if (!fits || std::ranges::min(pads) < 0) return kNoValue;
  }
  return at.add(ops::Pad{}, {inner.weights, at.ints(pads)});
}

}  // namespace

// Networks of the RepVGG kind train with such branches, and are often exported with them.
Values mergeBranches(Rewrite& at) {
  const Instruction* sum = soleInstruction(&at.node);
  if (sum == nullptr || (sum->function != Function::Add && sum->function != Function::Sub) ||
      !mayFoldLayers(at) || !at.sameShape(at.input(0), at.input(1))) {
    return {};
  }
  for (const size_t side : {0, 1}) {
    const Node* conv = bareConvolution(at, at.input(side));
    if (conv == nullptr) continue;
    const Node* twin = bareConvolution(at, at.input(1 - side));
    const bool isTwin = twin != nullptr && twin->inputs[ops::kData] == conv->inputs[ops::kData] &&
                        twin->op.get<ops::Conv>().groups == conv->op.get<ops::Conv>().groups;
    std::optional<Branch> other =
        isTwin ? branchOf(at, *twin) : identityBeside(at, at.input(1 - side), *conv);
    if (!other) continue;
    const Branch main = branchOf(at, *conv);
    other->weights = embedded(at, *other, main.window);
    if (other->weights == kNoValue) continue;
    const auto combined = [&](ValueId first, ValueId second) {
      return at.apply(sum->function, side == 0 ? Values{first, second} : Values{second, first});
    };
    const ValueId weights = combined(main.weights, other->weights);
    const ValueId bias =
        at.add(ops::Expand{}, {combined(main.bias, other->bias), at.ints({at.shape(weights)[0]})});
    other->nodes.insert(other->nodes.begin(), conv);
    other->nodes.push_back(&at.node);
    at.standFor(other->nodes);
    return {at.add(conv->op, {conv->inputs[ops::kData], weights, bias})};
  }
  return {};
}

// Padding would be shifted too. A model's input may need the scale before it fits in half. And the
// range that calibration found is that of the shifted data.
Values foldScaleAndShiftAhead(Rewrite& at) {
  const auto* conv = at.node.op.as<ops::Conv>();
  if (conv == nullptr || conv->groups != 1 || !mayFoldLayers(at) ||
      isQuantized(at.compilation.options.precision) || !hasConstantFilters(at, at.node) ||
      !endsInChannelStep(at, at.input(ops::kData))) {
    return {};
  }
  const WindowGeometry window = windowOf(at, at.node);
  ChannelAffine affine = affineBehind(at, at.input(ops::kData));
  const Node* source = at.producer(affine.data);
  if (source != nullptr && source->op.is<ops::Concat>())
    source = at.producer(source->inputs.back());
  if (const Instruction* last = soleInstruction(source);
      last != nullptr && isActivation(last->function)) {
    source = at.producer(source->inputs[0]);
  }
  const bool isComputed = source != nullptr && source->op.is<ops::Conv>();
  if (std::ranges::max(window.padsBegin) > 0 || std::ranges::max(window.padsEnd) > 0 ||
      !isComputed ||
      at.compilation.precisionOf(*affine.nodes.back()) != at.compilation.precisionOf(at.node)) {
    return {};
  }
  const ValueId weights = at.input(ops::kWeights);
  const auto times = [&](ValueId each) {
    return at.apply(Function::Mul, {weights, at.perChannel(each, at.rank(weights))});
  };
  const ValueId taps = at.reshape(times(affine.shift), {0, -1});
  ValueId bias = at.add(ops::Reduce{.keepDims = false}, {taps, at.ints({1})});
  if (at.input(ops::kBias) != kNoValue)
    bias = at.apply(Function::Add, {bias, at.input(ops::kBias)});
  Values inputs = at.node.inputs;
  inputs.resize(std::max(inputs.size(), ops::kBias + 1));
  inputs[ops::kData] = affine.data;
  inputs[ops::kWeights] = times(affine.scale);
  inputs[ops::kBias] = bias;
  affine.nodes.insert(affine.nodes.begin(), &at.node);
  at.standFor(affine.nodes);
  return {at.add(at.node.op, inputs)};
}

// Each convolution then does its share, as it writes into the concat.
Values distributeOverConcat(Rewrite& at) {
  constexpr size_t kMostParts = 8;
  const auto* elementwise = at.node.op.as<ops::Elementwise>();
  if (elementwise == nullptr || !mayFoldLayers(at)) return {};
  const std::optional<ChannelStep> step = channelStepOf(at, &at.node);
  const ValueId whole = step ? step->data : at.input(0);
  const Node* concat = at.soleProducer<ops::Concat>(whole);
  if (concat == nullptr || concat->inputs.size() > kMostParts ||
      !at.sameShape(whole, at.output()) ||
      normalizeAxis(concat->op.get<ops::Concat>().axis, at.rank(whole)) != 1 ||
      !std::ranges::all_of(concat->inputs,
                           [&](ValueId part) { return bareConvolution(at, part) != nullptr; })) {
    return {};
  }
  const auto isAddend = [&](ValueId input) { return at.sameShape(input, whole); };
  if (!step &&
      !(asSimpleEpilogue(elementwise->program) && std::ranges::all_of(at.node.inputs, isAddend))) {
    return {};
  }
  Values parts;
  int64_t start = 0;
  for (const ValueId part : concat->inputs) {
    const int64_t end = start + at.shape(part)[1];
    Values inputs;
    for (const ValueId input : at.node.inputs) {
      const int channels = at.rank(input) - at.rank(whole) + 1;
      const bool varies = elementCount(at.shape(input)) > 1;
      inputs.push_back(input == whole ? part
                       : varies       ? at.slice(input, channels, start, end)
                                      : input);
    }
    parts.push_back(at.add(at.node.op, inputs));
    start = end;
  }
  at.standFor({concat});
  return {at.concat(parts, 1)};
}

}  // namespace saker::rules
