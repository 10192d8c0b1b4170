// What CUDA asks of the operands of convolutions, products, attention and fused regions.
#include <algorithm>

#include "compile/operand_rules.hpp"
#include "cuda4dnn/target.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/quantized.hpp"
#include "rules.hpp"

namespace saker::cuda {
namespace {

Support refuseType(const Op& op, const Inference& inputs) {
  return Support::refuse(text(op.name(), " takes only float32 on CUDA, found ", inputs.type(0)));
}

Support linearRule(const Op& op, const Inference& inputs, Arrangement arrangement) {
  if (inputs.type(ops::kData) != DType::Float32) return refuseType(op, inputs);
  const OperandRule operand{arrangement, Storage::Compute};
  const OperandRule wish{arrangement, Storage::Compute, false};
  const OperandRule weights = inputs.constant(ops::kWeights) != nullptr ? kHostOperand : operand;
  const OperandRule bias = inputs.constant(ops::kBias) != nullptr ? kHostOperand : OperandRule{};
  return {.inputs = {operand, weights, bias, wish}, .outputs = {wish}};
}

// The mask stays float32: in half, a large negative value would become infinite.
Support attentionRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  if (inputs.type(0) != DType::Float32) return refuseType(op, inputs);
  const OperandRule operand{Arrangement::Any, Storage::Compute};
  return {.inputs = {operand, operand, operand, {Arrangement::Any, Storage::Exact}, operand},
          .outputs = {operand}};
}

Support linearAttentionRule(const Op& /*op*/, const Inference& /*inputs*/,
                            Precision /*precision*/) {
  const OperandRule wish{Arrangement::Any, Storage::Compute, false};
  return {.inputs = {wish}, .outputs = {wish}};
}

Support convolutionRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return linearRule(op, inputs, Arrangement::ChannelsLast);
}

// Float data that is not stored as float16, or is in groups, is faster through a library.
Support quantizedConvolutionRule(const Op& op, const Inference& inputs, Precision precision) {
  constexpr size_t kMostWeightAxes = 5;
  const Shape& weights = inputs.shape(ops::kWeights);
  if (weights.size() > kMostWeightAxes || elementCount(weights) == 0) {
    return Support::refuse(text(op.name(), " does not take weights of ", weights, " on CUDA"));
  }
  const int64_t groups = op.get<ops::QuantizedConv>().groups;
  const bool suitsOwnKernels =
      groups == 1 ? weights[1] % 8 == 0 || weights[1] <= 4 : weights[1] == 1;
  if (!isEightBit(inputs.type(ops::kData)) && (precision != Precision::Fp16 || !suitsOwnKernels)) {
    return Support::refuse(text(
        op.name(),
        " takes float data on CUDA only in FP16, with whole vectors of channels or depthwise"));
  }
  const OperandRule data{Arrangement::ChannelsLast, Storage::Compute};
  const OperandRule wish{Arrangement::ChannelsLast, Storage::Compute, false};
  const OperandRule sums{Arrangement::ChannelsLast, Storage::Exact, false};
  return {.inputs = {data, kHostOperand, kHostOperand, kHostOperand, wish},
          .outputs = {op.get<ops::QuantizedConv>().givesSums ? sums : wish}};
}

// Each input as the first part that reads it wants it, and the outputs as the last part does.
Support fusedRule(const Op& op, const Inference& inputs, Precision precision) {
  const auto& region = op.get<ops::Fused>();
  std::vector<TensorInfo> values;
  for (size_t i = 0; i < inputs.inputCount(); ++i) values.push_back(inputs.info(i));
  values = region.valuesFor(std::move(values), region.showsMiddle ? 2 : 1);
  Support whole{.inputs = std::vector<OperandRule>(inputs.inputCount())};
  std::vector<bool> isRead(inputs.inputCount());
  for (const ops::Fused::Part& part : region.body) {
    std::vector<const TensorInfo*> read;
    read.reserve(part.inputs.size());
    for (const int64_t value : part.inputs) read.push_back(value < 0 ? nullptr : &values[value]);
    Support support = supportOf(target(), part.op, read, precision);
    if (!support.refusal.empty()) return support;
    for (size_t i = 0; i < part.inputs.size(); ++i) {
      if (part.inputs[i] < 0 || part.inputs[i] >= std::ssize(whole.inputs)) continue;
      if (isRead[part.inputs[i]]) continue;
      isRead[part.inputs[i]] = true;
      whole.inputs[part.inputs[i]] =
          part.op.signature().isParameter(i) ? kHostOperand : ruleAt(support.inputs, i);
    }
    whole.outputs = std::move(support.outputs);
  }
  // The scores stay in the planes that the products around them write and read.
  if (region.pattern == ops::Fused::Pattern::TalkingHeads) {
    whole.inputs[0] = whole.outputs[0] = {Arrangement::Any, Storage::Compute};
  }
  // These kernels are convolutions' in all but name.
  const OperandRule wish{Arrangement::ChannelsLast, Storage::Compute, false};
  if (region.pattern == ops::Fused::Pattern::SqueezeExcite) whole.inputs[0] = wish;
  if (std::ranges::any_of(region.body, &Op::is<ops::Conv>, &ops::Fused::Part::op)) {
    whole.outputs = {wish};
  }
  if (region.showsMiddle) whole.outputs = {{Arrangement::ChannelsLast, Storage::Compute}, wish};
  return whole;
}

Support productRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return linearRule(op, inputs, Arrangement::Matrix);
}

}  // namespace

void addLinearRules(RuleTable& table) {
  table.add<ops::Attention>(attentionRule);
  table.add<ops::Conv, ops::ConvTranspose>(convolutionRule);
  table.add<ops::Fused>(fusedRule);
  table.add<ops::LinearAttention>(linearAttentionRule);
  table.add<ops::QuantizedConv>(quantizedConvolutionRule);
  table.add<ops::MatMul>(productRule);
}

}  // namespace saker::cuda
