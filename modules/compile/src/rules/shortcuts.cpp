// Merges a projection shortcut into the convolution that it is added to.
#include "compile/int8.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/weight_rounding.hpp"
#include "rules/convolutions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

template <class Convolution>
bool onlyMixesChannels(const Rewrite& at, const Node& node, int64_t alignedChannels) {
  const auto& conv = node.op.get<Convolution>();
  const ValueId data = node.inputs[ops::kData];
  const ValueId weights = node.inputs[ops::kWeights];
  if (conv.groups != 1 || !at.isStatic(data) || !at.constantOf(weights) ||
      !at.isSettled(node.input(ops::kBias))) {
    return false;
  }
  const WindowGeometry window = conv.geometry(at.shape(data), at.shape(weights));
  const Ints zeros(window.kernel.size(), 0);
  return elementCount(window.kernel) == 1 && window.padsBegin == zeros && window.padsEnd == zeros &&
         at.shape(data)[1] % alignedChannels == 0;
}

// Whether their results are at least as wide as both their inputs, which differ.
bool widenTogether(const Rewrite& at, const Node& first, const Node& second) {
  const ValueId one = first.inputs[ops::kData];
  const ValueId other = second.inputs[ops::kData];
  return one != other && at.shape(one)[1] + at.shape(other)[1] <= at.shape(at.output())[1];
}

// The convolution behind `value`, if it only mixes channels and its input can lie inside a concat.
const Node* soleProjection(const Rewrite& at, ValueId value) {
  constexpr int64_t kAlignedChannels = 8;
  constexpr int64_t kLeastStridedResults = 1 << 20;
  const Node* node = at.soleProducer<ops::Conv>(value);
  if (node == nullptr || !at.isStatic(value)) return nullptr;
  const auto& conv = node->op.get<ops::Conv>();
  if (!conv.epilogue.empty() || !onlyMixesChannels<ops::Conv>(at, *node, kAlignedChannels))
    return nullptr;
  // The pixels that a stride picks are copied, which a small layer would gain nothing by.
  if (elementCount(conv.window.strides) > 1)
    return elementCount(at.shape(value)) >= kLeastStridedResults ? node : nullptr;
  const Node* source = at.producer(node->inputs[ops::kData]);
  const bool isWrittenInPlace =
      source != nullptr && (source->op.is<ops::Conv>() || source->op.is<ops::Pool>() ||
                            source->op.is<ops::Elementwise>());
  return isWrittenInPlace ? node : nullptr;
}

template <class Convolution>
ValueId pixelsReadBy(Rewrite& at, const Node& projection) {
  const Ints& strides = projection.op.get<Convolution>().window.strides;
  ValueId data = projection.inputs[ops::kData];
  for (int axis = 2; axis < 2 + std::ssize(strides); ++axis) {
    if (strides[axis - 2] > 1)
      data = at.slice(data, axis, 0, at.shape(data)[axis], strides[axis - 2]);
  }
  return data;
}

// What the integer 1 stands for, where a convolution or a Quantize wrote it with no zero point.
std::optional<float> stepOfIntegers(const Rewrite& at, ValueId value) {
  const Node* source = at.producer(value);
  if (source == nullptr) return {};
  if (source->op.is<ops::Pool>()) return stepOfIntegers(at, source->inputs[0]);
  std::optional<Quantization> form;
  if (const auto* conv = source->op.as<ops::QuantizedConv>()) form = conv->result;
  if (const auto* quantize = source->op.as<ops::Quantize>()) form = quantize->to;
  return form && form->zeroPoint == 0 ? std::optional(form->scale) : std::nullopt;
}

// Of each channel of an 8-bit convolution's data, in integers. Empty if calibration did not see it.
std::vector<float> integerMeans(const Rewrite& at, const Node& conv) {
  const auto& means = at.compilation.options.int8->means;
  const auto found = conv.layers.empty() ? means.end() : means.find(conv.layers[0]);
  const ValueId data = conv.inputs[ops::kData];
  const std::optional<float> step = stepOfIntegers(at, data);
  if (found == means.end() || !step || found->second.count() != at.shape(data)[1]) return {};
  std::vector<float> integers;
  for (const float mean : found->second.values<const float>()) integers.push_back(mean / *step);
  return integers;
}

// What each integer of an 8-bit convolution's data is multiplied by.
ValueId scaledIntegers(Rewrite& at, const Node& conv) {
  const ValueId weights = conv.inputs[ops::kWeights];
  Shape perFilter(at.rank(weights), 1);
  perFilter[0] = at.shape(weights)[0];
  return at.apply(Function::Mul, {at.cast(weights, DType::Float32),
                                  at.reshapeTo(conv.inputs[ops::kScales], perFilter)});
}

}  // namespace

// W a + V b is [W V] times the concat of a and b, which spares writing and reading one wide tensor.
// Only the 16-bit kernels write into a concat at full speed.
Values mergeProjectionShortcut(Rewrite& at) {
  if (!mayFoldLayers(at) || !hasSixteenBits(floatPrecisionOf(at.compilation.options.precision)))
    return {};
  const Instruction* sum = soleInstruction(&at.node);
  if (sum == nullptr || sum->function != Function::Add || at.node.inputs.size() != 2) return {};
  const Node* first = soleProjection(at, at.input(0));
  const Node* second = soleProjection(at, at.input(1));
  if (first == nullptr || second == nullptr || !at.sameShape(at.input(0), at.input(1))) return {};
  if (!widenTogether(at, *first, *second)) return {};

  at.standFor({first, second, &at.node});
  const ValueId weights =
      at.concat({first->inputs[ops::kWeights], second->inputs[ops::kWeights]}, 1);
  ValueId bias = first->input(ops::kBias);
  if (const ValueId other = second->input(ops::kBias); other != kNoValue) {
    bias = bias == kNoValue ? other : at.apply(Function::Add, {bias, other});
  }
  const ValueId both =
      at.concat({pixelsReadBy<ops::Conv>(at, *first), pixelsReadBy<ops::Conv>(at, *second)}, 1);
  return {at.add(ops::Conv{}, {both, weights, bias})};
}

// The same in 8 bits. The inputs keep their own scales, which go into the weights. So one part of
// each filter is rounded again, to the other's step, while the shortcut is no longer rounded at
// all. A model that was quantised elsewhere keeps its arithmetic.
Values mergeQuantizedShortcut(Rewrite& at) {
  using ops::QuantizedConv;
  constexpr int64_t kAlignedChannels = 16;
  const auto* conv = at.node.op.as<QuantizedConv>();
  if (conv == nullptr || !at.compilation.quantizesAllLayers() || conv->residualAfterActivation ||
      at.input(ops::kResidual) == kNoValue) {
    return {};
  }
  const Node* shortcut = at.soleProducer<QuantizedConv>(at.input(ops::kResidual));
  if (shortcut == nullptr || shortcut->input(ops::kResidual) != kNoValue) return {};
  const auto& added = shortcut->op.get<QuantizedConv>();
  const Quantization passed = added.result.value_or(Quantization{});
  const DType type = at.type(at.input(ops::kData));
  if (conv->inFloat8 || added.inFloat8 || added.activation || passed.zeroPoint != 0 ||
      passed.scale != conv->residualScale || !isEightBit(type) ||
      type != at.type(shortcut->inputs[ops::kData]) ||
      !onlyMixesChannels<QuantizedConv>(at, at.node, kAlignedChannels) ||
      !onlyMixesChannels<QuantizedConv>(at, *shortcut, kAlignedChannels) ||
      !widenTogether(at, at.node, *shortcut)) {
    return {};
  }

  std::vector<float> means = integerMeans(at, at.node);
  const std::vector<float> otherMeans = integerMeans(at, *shortcut);
  if (means.empty() || otherMeans.empty()) return {};
  means.insert(means.end(), otherMeans.begin(), otherMeans.end());

  at.standFor({shortcut, &at.node});
  const ValueId both = at.concat(
      {pixelsReadBy<QuantizedConv>(at, at.node), pixelsReadBy<QuantizedConv>(at, *shortcut)}, 1);
  const ValueId weights =
      at.concat({scaledIntegers(at, at.node), scaledIntegers(at, *shortcut)}, 1);
  const Values rounded =
      at.addMany(ops::RoundWeights{at.compilation.options.int8->perChannel},
                 {weights, at.constant(HostTensor::of<float>({std::ssize(means)}, means))},
                 ops::RoundWeights::kOutputs);
  const ValueId biases =
      at.apply(Function::Add, {at.input(ops::kBias), shortcut->inputs[ops::kBias]});
  const ValueId bias = at.apply(Function::Add, {biases, rounded[ops::RoundWeights::kLosses]});
  const QuantizedConv merged{
      .activation = conv->activation, .result = conv->result, .isProduct = conv->isProduct};
  return {at.add(merged, {both, rounded[ops::RoundWeights::kIntegers], bias,
                          rounded[ops::RoundWeights::kSteps]})};
}

}  // namespace saker::rules
