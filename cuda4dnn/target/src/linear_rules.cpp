// What CUDA asks of the operands of convolutions and products.
#include "graph/ops/linear.hpp"
#include "rules.hpp"

namespace saker::cuda {
namespace {

Support linearRule(const Op& op, const Inference& inputs, Arrangement arrangement) {
  if (inputs.type(ops::kData) != DType::Float32) {
    return Support::refuse(
        text(op.name(), " takes only float32 on CUDA, found ", inputs.type(ops::kData)));
  }
  const OperandRule operand{arrangement, Storage::Compute};
  const OperandRule wish{arrangement, Storage::Compute, false};
  const OperandRule weights = inputs.constant(ops::kWeights) != nullptr ? kHostOperand : operand;
  const OperandRule bias = inputs.constant(ops::kBias) != nullptr ? kHostOperand : OperandRule{};
  return {.inputs = {operand, weights, bias, wish}, .outputs = {wish}};
}

}  // namespace

Support convolutionRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return linearRule(op, inputs, Arrangement::ChannelsLast);
}

Support productRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return linearRule(op, inputs, Arrangement::Matrix);
}

}  // namespace saker::cuda
