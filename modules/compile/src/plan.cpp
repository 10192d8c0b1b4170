// Facts that follow from a step.
#include "compile/plan.hpp"

#include <algorithm>

#include "graph/ops/attention.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"

namespace saker {
namespace {

// An element that a view repeats is read once, and weights are read in the plan's precision.
double bytesOf(const Operand& operand, Precision precision) {
  const Layout& layout = operand.layout;
  if (!operand.present || layout.strides.size() != layout.shape.size()) return 0;
  const bool isPacked = operand.buffer == kNoBuffer && layout.type == DType::Float32;
  auto bytes = static_cast<double>(sizeOf(isPacked ? operandTypeOf(precision) : layout.type));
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
  if (step.op.is<ops::Conv>() || step.op.is<ops::QuantizedConv>() ||
      step.op.is<ops::IntegerConv>()) {
    return 2 * results * countFrom(shape(ops::kWeights), 1);
  }
  if (step.op.is<ops::Fused>()) {
    double sum = 0;
    for (const Step& part : bodyOf(step)) sum += operationsOf(part);
    return sum;
  }
  if (step.op.is<ops::ConvTranspose>()) {
    return 2 * countFrom(shape(ops::kData), 0) * countFrom(shape(ops::kWeights), 1);
  }
  if (step.op.is<ops::MatMul>()) return 2 * results * static_cast<double>(shape(ops::kData).back());
  if (step.op.is<ops::Attention>()) {
    return 2 * (countFrom(shape(0), 0) + results) * static_cast<double>(shape(1)[2]);
  }
  if (step.op.is<ops::LinearAttention>()) {
    return 2 * (countFrom(shape(2), 0) + results) * static_cast<double>(shape(1)[3]);
  }
  return results;
}

// As the compiler would have it, were the steps apart.
Layout layoutBetween(const Step& writer, const Op& reader, const Shape& shape) {
  const DType multiplied = operandTypeOf(writer.precision);
  if (writer.op.is<ops::Conv>() || writer.op.is<ops::Pool>() || reader.is<ops::Conv>())
    return Layout::channelsLast(multiplied, shape);
  if (reader.is<ops::MatMul>()) return Layout::dense(multiplied, shape);
  const Layout& first = writer.inputs[0].layout;
  return Layout::packed(reader.is<ops::Reduce>() ? DType::Float32 : first.type, shape,
                        first.shape == shape ? first.order() : identityPermutation(rankOf(shape)));
}

}  // namespace

std::vector<Step> bodyOf(const Step& region) {
  const auto& fused = region.op.get<ops::Fused>();
  std::vector<Operand> values = region.inputs;
  std::vector<TensorInfo> infos;
  infos.reserve(values.size());
  for (const Operand& input : values) {
    infos.push_back({computedAs(input.layout.type), input.layout.shape, input.constant});
  }
  infos = fused.valuesFor(std::move(infos), region.outputs.size());
  std::vector<Step> steps;
  for (size_t i = 0; i < fused.body.size(); ++i) {
    Step step{.op = fused.body[i].op, .device = region.device, .precision = region.precision};
    for (const int64_t value : fused.body[i].inputs) {
      step.inputs.push_back(value < 0 ? Operand() : values[value]);
    }
    if (i + 1 == fused.body.size()) {
      step.outputs.assign(region.outputs.begin() + (fused.showsMiddle ? 1 : 0),
                          region.outputs.end());
    } else if (i + 2 == fused.body.size() && fused.showsMiddle) {
      step.outputs = {values.emplace_back(region.outputs[0])};
    } else {
      const Layout layout = layoutBetween(step, fused.body[i + 1].op, *infos[values.size()].shape);
      step.outputs = {values.emplace_back(Operand{.present = true, .layout = layout})};
    }
    steps.push_back(std::move(step));
  }
  return steps;
}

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
  const auto* conv = step.op.as<ops::QuantizedConv>();
  if (conv != nullptr && conv->inFloat8) return Precision::Fp8;
  const bool isInt8 = conv != nullptr ? isEightBit(step.inputs[ops::kData].layout.type)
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
