// Merges a projection shortcut into the convolution that it is added to.
#include "graph/ops/linear.hpp"
#include "graph/ops/spatial.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// The convolution behind `value`, if it only mixes channels and its input can lie inside a concat.
const Node* soleProjection(const Rewrite& at, ValueId value) {
  constexpr int64_t kAlignedChannels = 8;
  constexpr int64_t kLeastStridedResults = 1 << 20;
  const Node* node = at.soleProducer<ops::Conv>(value);
  if (node == nullptr || !at.isStatic(value)) return nullptr;
  const auto& conv = node->op.get<ops::Conv>();
  const ValueId data = node->inputs[ops::kData];
  const ValueId weights = node->inputs[ops::kWeights];
  if (conv.groups != 1 || !conv.epilogue.empty() || !at.isStatic(data)) return nullptr;
  if (!at.constantOf(weights) || !at.isSettled(node->input(ops::kBias))) return nullptr;

  const WindowGeometry window = conv.geometry(at.shape(data), at.shape(weights));
  const Ints zeros(window.kernel.size(), 0);
  if (elementCount(window.kernel) != 1 || window.padsBegin != zeros || window.padsEnd != zeros ||
      at.shape(data)[1] % kAlignedChannels != 0) {
    return nullptr;
  }
  // The pixels that a stride picks are copied, which a small layer would gain nothing by.
  if (elementCount(window.strides) > 1)
    return elementCount(at.shape(value)) >= kLeastStridedResults ? node : nullptr;
  const Node* source = at.producer(data);
  const bool isWrittenInPlace =
      source != nullptr && (source->op.is<ops::Conv>() || source->op.is<ops::Pool>() ||
                            source->op.is<ops::Elementwise>());
  return isWrittenInPlace ? node : nullptr;
}

ValueId pixelsReadBy(Rewrite& at, const Node& projection) {
  const Ints& strides = projection.op.get<ops::Conv>().window.strides;
  ValueId data = projection.inputs[ops::kData];
  for (int axis = 2; axis < 2 + std::ssize(strides); ++axis) {
    if (strides[axis - 2] > 1)
      data = at.slice(data, axis, 0, at.shape(data)[axis], strides[axis - 2]);
  }
  return data;
}

}  // namespace

// W a + V b is [W V] times the concat of a and b, which spares writing and reading one wide tensor.
// Only the FP16 kernels write into a concat at full speed.
Values mergeProjectionShortcut(Rewrite& at) {
  if (at.compilation.gpu == nullptr || at.compilation.options.precision != Precision::Fp16)
    return {};
  const Instruction* sum = soleInstruction(&at.node);
  if (sum == nullptr || sum->function != Function::Add || at.node.inputs.size() != 2) return {};
  const Node* first = soleProjection(at, at.input(0));
  const Node* second = soleProjection(at, at.input(1));
  if (first == nullptr || second == nullptr || !at.sameShape(at.input(0), at.input(1))) return {};
  const Values data{first->inputs[ops::kData], second->inputs[ops::kData]};
  const bool widens = at.shape(data[0])[1] + at.shape(data[1])[1] <= at.shape(at.output())[1];
  if (data[0] == data[1] || !widens) return {};

  at.standFor({first, second, &at.node});
  const ValueId weights =
      at.concat({first->inputs[ops::kWeights], second->inputs[ops::kWeights]}, 1);
  ValueId bias = first->input(ops::kBias);
  if (const ValueId other = second->input(ops::kBias); other != kNoValue) {
    bias = bias == kNoValue ? other : at.apply(Function::Add, {bias, other});
  }
  const ValueId both = at.concat({pixelsReadBy(at, *first), pixelsReadBy(at, *second)}, 1);
  return {at.add(ops::Conv{}, {both, weights, bias})};
}

}  // namespace saker::rules
