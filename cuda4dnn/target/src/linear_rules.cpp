// What CUDA asks of the operands of convolutions, products and attention.
#include "graph/ops/linear.hpp"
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

}  // namespace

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

Support productRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return linearRule(op, inputs, Arrangement::Matrix);
}

}  // namespace saker::cuda
