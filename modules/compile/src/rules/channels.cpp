// Gives convolutions the channel counts that their kernels need. The padding is made of ordinary
// ops, so the extra channels hold zeros and no kernel knows of them.
#include <cmath>

#include "graph/ops/linear.hpp"
#include "graph/ops/views.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

bool isPlainConvolution(const Rewrite& at, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  return conv != nullptr && conv->groups == 1 && at.constantOf(node.inputs[ops::kWeights]) &&
         at.type(node.outputs[0]) == DType::Float32 && at.hasRank(node.outputs[0]);
}

double resultOf(const Rewrite& at, const ScalarProgram& epilogue, double sum) {
  const HostTensor given = HostTensor::scalar(DType::Float32, sum);
  const TensorInfo result{DType::Float32, Shape{}, {}};
  const auto folded = at.compilation.folder.fold(ops::Elementwise{epilogue}, {given}, {result});
  return folded->outputs[0].toScalar();
}

// Zero weights make a NaN of an infinity, which must not appear beside results that are finite.
bool suitsZeroFilters(const Rewrite& at, const ScalarProgram& epilogue) {
  return epilogue.empty() ||
         (resultOf(at, epilogue, 0) == 0 && !std::isfinite(resultOf(at, epilogue, INFINITY)));
}

}  // namespace

int64_t appendedChannels(const Rewrite& at, const Node* node) {
  const auto amounts = zeroPadding(at, node);
  if (!amounts || amounts->end.size() < 3) return 0;
  Ints end(amounts->end.size(), 0);
  if (amounts->begin != end) return 0;
  end[1] = amounts->end[1];
  return amounts->end == end ? end[1] : 0;
}

Values padInputChannels(Rewrite& at) {
  if (!isPlainConvolution(at, at.node) || at.compilation.isForcedToCpu(at.node)) return {};
  const int64_t channels = at.shape(at.input(ops::kWeights))[1];
  const int64_t extra =
      at.compilation.mainTarget().paddedChannels(channels, at.compilation.precisionOf(at.node)) -
      channels;
  if (extra == 0) return {};
  Values inputs = at.node.inputs;
  for (const size_t i : {ops::kData, ops::kWeights})
    inputs[i] = appendZeros(at, inputs[i], 1, extra);
  return {at.add(at.node.op, inputs)};
}

// A convolution writes the zeros from zero weights, and a concat takes them as one more part.
Values padChannelsAtTheirSource(Rewrite& at) {
  const int64_t extra = appendedChannels(at, &at.node);
  const Node* source = extra > 0 ? at.soleProducer(at.input(0)) : nullptr;
  if (source == nullptr) return {};
  at.standFor({source});
  Values inputs = source->inputs;
  if (const auto* concat = source->op.as<ops::Concat>()) {
    if (!at.isStatic(at.output()) || normalizeAxis(concat->axis, at.rank(at.output())) != 1) {
      return {};
    }
    Shape zeros = at.shape(at.output());
    zeros[1] = extra;
    inputs.push_back(at.add(ops::Expand{}, {at.scalar(at.type(at.output()), 0), at.ints(zeros)}));
    return {at.add(source->op, inputs)};
  }
  if (!isPlainConvolution(at, *source) || inputs.size() > ops::kBias + 1 ||
      !at.isSettled(source->input(ops::kBias)) ||
      !suitsZeroFilters(at, *ops::epilogueOf(source->op))) {
    return {};
  }
  for (size_t i = ops::kWeights; i < inputs.size(); ++i)
    inputs[i] = appendZeros(at, inputs[i], 0, extra);
  return {at.add(source->op, inputs)};
}

}  // namespace saker::rules
