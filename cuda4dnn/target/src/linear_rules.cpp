// What CUDA asks of the operands of convolutions, products and attention.
#include "graph/ops/attention.hpp"
#include "graph/ops/layer_pairs.hpp"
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
  return {.inputs = {operand, operand, operand, {Arrangement::Any, Storage::Exact}},
          .outputs = {operand}};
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
  return {.inputs = {data, kHostOperand, kHostOperand, kHostOperand, wish}, .outputs = {wish}};
}

// The compiler makes pairs only of float32 layers with constant weights that run in FP16.
Support layerPairRule(const Op& op, const Inference& /*inputs*/, Precision /*precision*/) {
  const OperandRule data{Arrangement::ChannelsLast, Storage::Compute};
  const OperandRule wish{Arrangement::ChannelsLast, Storage::Compute, false};
  return {.inputs = {op.is<ops::ConvPool>() ? kAnyOperand : data, kHostOperand}, .outputs = {wish}};
}

Support productRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return linearRule(op, inputs, Arrangement::Matrix);
}

}  // namespace

void addLinearRules(RuleTable& table) {
  table.add<ops::Attention>(attentionRule);
  table.add<ops::Conv, ops::ConvTranspose>(convolutionRule);
  table.add<ops::ConvDepthwise, ops::ConvPool>(layerPairRule);
  table.add<ops::QuantizedConv>(quantizedConvolutionRule);
  table.add<ops::MatMul>(productRule);
}

}  // namespace saker::cuda
