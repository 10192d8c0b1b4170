// A convolution's or product's bias and epilogue, in the form that precompiled kernels take.
#include "primitives/lowered_epilogue.hpp"

#include "graph/ops/quantized.hpp"

namespace saker::cuda {
namespace {

std::optional<SimpleEpilogue> simpleEpilogueOf(const Step& step) {
  return asSimpleEpilogue(*ops::epilogueOf(step.op));
}

std::optional<size_t> residualInputOf(const SimpleEpilogue& epilogue) {
  const std::optional<int> added = epilogue.addend();
  return added ? std::optional(ops::epilogueOperand(*added)) : std::nullopt;
}

// Not every kernel takes BFloat16.
bool suitsKernels(const Operand& operand, Precision precision) {
  const DType type = operand.layout.type;
  return type == DType::Float32 || type == DType::Float16 || type == operandTypeOf(precision);
}

}  // namespace

kernels::Activation activationFor(Function function) {
  switch (function) {
#define SAKER_CASE(name, expression) \
  case Function::name:               \
    return kernels::Activation::name;
    SAKER_ACTIVATIONS(SAKER_CASE)
#undef SAKER_CASE
    default:
      fail("expected an activation, found ", nameOf(function));
  }
}

bool LoweredEpilogue::fits(const Step& step) {
  if (step.op.as<ops::QuantizedConv>() != nullptr) return true;
  const std::optional<SimpleEpilogue> simple = simpleEpilogueOf(step);
  if (!simple) return false;
  const std::optional<size_t> residual = residualInputOf(*simple);
  return suitsKernels(step.outputs[0], step.precision) &&
         (!residual || suitsKernels(step.inputs[*residual], step.precision));
}

kernels::Activation LoweredEpilogue::activationOf(const Step& step) {
  const std::optional<Instruction> activation = simpleEpilogueOf(step).value().activation;
  return activation ? activationFor(activation->function) : kernels::Activation::None;
}

OverflowHandling LoweredEpilogue::overflowHandlingOf(const Step& step) {
  const DType type = step.outputs[0].layout.type;
  if (type == DType::Float32) return OverflowHandling::Reports;
  return type == DType::Float16 ? OverflowHandling::NeverHides : OverflowHandling::AsItsOp;
}

LoweredEpilogue::LoweredEpilogue(const Step& step, WeightStore& weights) {
  if (const HostTensor bias = step.constant(ops::kBias)) {
    constantBias_ = weights.get(bias, Layout::dense(DType::Float32, bias.shape()));
    epilogue_.bias = static_cast<const float*>(constantBias_.get());
  } else {
    biasIsInput_ = step.has(ops::kBias);
  }
  if (step.op.as<ops::QuantizedConv>() != nullptr) {
    lowerQuantized(step, weights);
  } else {
    lowerProgram(step);
  }
  if (residualInput_) {
    const Shape& shape = step.outputs[0].layout.shape;
    epilogue_.residual = viewOf(step.inputs[*residualInput_].layout.broadcastTo(shape));
  }
}

void LoweredEpilogue::setActivation(const std::optional<Instruction>& activation) {
  if (!activation) return;
  epilogue_.activation = activationFor(activation->function);
  epilogue_.a = static_cast<float>(activation->a);
  epilogue_.b = static_cast<float>(activation->b);
}

void LoweredEpilogue::lowerProgram(const Step& step) {
  const SimpleEpilogue simple = simpleEpilogueOf(step).value();
  setActivation(simple.activation);
  residualInput_ = residualInputOf(simple);
  epilogue_.residualAfterActivation = simple.addAfter && simple.activation;
}

void LoweredEpilogue::lowerQuantized(const Step& step, WeightStore& weights) {
  const auto& conv = step.op.get<ops::QuantizedConv>();
  setActivation(conv.activation);
  if (step.has(ops::kResidual)) residualInput_ = ops::kResidual;
  epilogue_.residualAfterActivation = conv.residualAfterActivation;
  epilogue_.residualScale = conv.residualScale;
  const HostTensor scales = step.constant(ops::kScales);
  scales_ = weights.get(scales, Layout::dense(DType::Float32, scales.shape()));
  epilogue_.scales = static_cast<const float*>(scales_.get());
  if (conv.result) {
    epilogue_.outputScale = conv.result->scale;
    epilogue_.zeroPoint = conv.result->zeroPoint;
  }
}

kernels::Epilogue LoweredEpilogue::at(const Launch& launch) const {
  kernels::Epilogue placed = epilogue_;
  placed.notFinite = launch.notFinite;
  if (biasIsInput_) placed.bias = static_cast<const float*>(launch.inputs[ops::kBias]);
  if (residualInput_) placed.residual = placed.residual.at(launch.inputs[*residualInput_]);
  return placed;
}

}  // namespace saker::cuda
