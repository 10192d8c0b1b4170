// Facts that follow from a step.
#include "compile/plan.hpp"

#include <algorithm>

#include "graph/ops/attention.hpp"
#include "graph/ops/layer_pairs.hpp"
#include "graph/ops/quantized.hpp"

namespace saker {
namespace {

// An element that a view repeats is read once, and weights are read in the plan's precision.
double bytesOf(const Operand& operand, Precision precision) {
  const Layout& layout = operand.layout;
  if (!operand.present || layout.strides.size() != layout.shape.size()) return 0;
  const bool packedAsHalf =
      operand.buffer == kNoBuffer && layout.type == DType::Float32 && precision == Precision::Fp16;
  auto bytes = static_cast<double>(sizeOf(packedAsHalf ? DType::Float16 : layout.type));
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] != 0) bytes *= static_cast<double>(layout.shape[axis]);
  }
  return bytes;
}

double operationsOf(const Step& step) {
  const auto shape = [&](size_t input) -> const Shape& { return step.inputs[input].layout.shape; };
  const auto countFrom = [](const Shape& sizes, int axis) {
    return static_cast<double>(elementCount(sizes, axis, rankOf(sizes)));
  };
  const double results = countFrom(step.outputs[0].layout.shape, 0);
  if (step.op.is<ops::Conv>() || step.op.is<ops::QuantizedConv>()) {
    return 2 * results * countFrom(shape(ops::kWeights), 1);
  }
  const auto firstOfPair = [&](const ops::Conv& first) {
    const Shape middle = ops::middleShapeOf(first, shape(ops::kData), shape(ops::kWeights));
    return 2 * countFrom(middle, 0) * static_cast<double>(shape(ops::kData)[1]) *
           countFrom(shape(ops::kWeights), 2);
  };
  if (const auto* pair = step.op.as<ops::ConvDepthwise>()) {
    return firstOfPair(pair->first) + 2 * results * countFrom(shape(ops::kDepthwiseWeights), 1);
  }
  if (const auto* pair = step.op.as<ops::ConvPool>()) return firstOfPair(pair->first) + results;
  if (step.op.is<ops::ConvTranspose>()) {
    return 2 * countFrom(shape(ops::kData), 0) * countFrom(shape(ops::kWeights), 1);
  }
  if (step.op.is<ops::MatMul>()) return 2 * results * static_cast<double>(shape(ops::kData).back());
  if (step.op.is<ops::Attention>()) {
    return 2 * (countFrom(shape(0), 0) + results) * static_cast<double>(shape(1)[2]);
  }
  return results;
}

}  // namespace

size_t Operand::alignment() const {
  const size_t bytes = (static_cast<size_t>(offset) * sizeOf(layout.type)) | kBufferAlignment;
  return bytes & (~bytes + 1);
}

Precision shownPrecisionOf(const Step& step) {
  const auto allEightBit = [](const std::vector<Operand>& operands) {
    return std::ranges::all_of(operands, [](const Operand& operand) {
      return operand.constant || !operand.present || isEightBit(operand.layout.type);
    });
  };
  const bool isInt8 = step.op.is<ops::QuantizedConv>()
                          ? isEightBit(step.inputs[ops::kData].layout.type)
                          : allEightBit(step.inputs) && allEightBit(step.outputs);
  return isInt8 ? Precision::Int8 : step.precision;
}

StepCost costOf(const Step& step) {
  StepCost cost;
  for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs}) {
    for (const Operand& operand : *operands) {
      if (!isKnown(operand.layout.shape)) return {};
      cost.bytes += bytesOf(operand, step.precision);
    }
  }
  if (!step.dynamic) cost.operations = operationsOf(step);
  return cost;
}

}  // namespace saker
