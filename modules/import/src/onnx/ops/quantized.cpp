// Converters of the quantised ops, which are computed in floating point.
#include <limits>

#include "onnx/ops/window.hpp"

namespace saker::onnx {
namespace {

using Reduction = ops::Reduce::Kind;

// `steps` is in units of the scale.
Value quantize(const Value& steps, const Value& zeroPoint, DType type) {
  require(isInteger(type) && sizeOf(type) <= 2, "expected to quantise to 8 or 16 bits, found ",
          type);
  const auto [low, high] = withType(type, []<class T>(T) {
    return std::pair<double, double>(std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
  });
  const Value rounded = compute(Function::Round, steps);
  const Value shifted = zeroPoint ? rounded + zeroPoint.cast(steps.type()) : rounded;
  return compute(Function::Clip, shifted, low, high).cast(type);
}

Value withoutZeroPoint(const Value& x, const Value& zeroPoint, DType type) {
  return zeroPoint ? x.cast(type) - zeroPoint.cast(type) : x.cast(type);
}

// One value, or one for each position along an axis; it may be left out.
Value spreadAlong(const Value& parameter, int64_t axis, const Value& data) {
  if (!parameter) return parameter;
  return parameter.knownCount() == 1 ? parameter.reshape({}) : parameter.along(axis, data);
}

// A scale or zero point, shaped to broadcast against input 0.
Value parameterOf(const Call& node, size_t index) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  if (!node.optional(index)) return {};
  if (node.integer("block_size", 0) == 0) return spreadAlong(node.input(index), axis, x);
  return node.input(index).gather(axis, countTo(x.size(axis)) / node.positive("block_size"));
}

Results quantizeLinear(const Call& node) {
  const Value zeroPoint = parameterOf(node, 2);
  const Value scale = parameterOf(node, 1).cast(DType::Float32);
  return quantize(node.input(0).cast(DType::Float32) / scale, zeroPoint,
                  zeroPoint ? zeroPoint.type() : node.type("output_dtype", DType::UInt8));
}

Results dequantizeLinear(const Call& node) {
  const DType type = node.type("output_dtype", node.input(1).storedType());
  const Value steps = withoutZeroPoint(node.input(0), parameterOf(node, 2), DType::Float32);
  return (steps * parameterOf(node, 1)).cast(type).storedAs(type);
}

Results dynamicQuantizeLinear(const Call& node) {
  const Value x = node.input(0);
  const Value low = minimum(x.reduce(Reduction::Min, {}, false), 0);
  const Value range = maximum(x.reduce(Reduction::Max, {}, false), 0) - low;
  const Value scale = where(equal(range, 0), 1, range) / 255;
  const Value zeroPoint = quantize(0 - low / scale, {}, DType::UInt8);
  return {quantize(x / scale, zeroPoint, DType::UInt8), scale, zeroPoint};
}

// Float64 holds every sum of these products exactly.
Results convInteger(const Call& node) {
  const Value weights = node.input(1);
  return emit(
             convolutionOf(node),
             {withoutZeroPoint(node.input(0), node.optional(2), DType::Float64),
              withoutZeroPoint(weights, spreadAlong(node.optional(3), 0, weights), DType::Float64)})
      .cast(DType::Int32);
}

// A vector with a value for each row of the left operand.
Value perRow(const Value& parameter) {
  return parameter && parameter.knownRank() == 1 && parameter.knownCount() != 1
             ? parameter.unsqueeze({1})
             : parameter;
}

Results matMulInteger(const Call& node) {
  return emit(ops::MatMul{},
              {withoutZeroPoint(node.input(0), perRow(node.optional(2)), DType::Float64),
               withoutZeroPoint(node.input(1), node.optional(3), DType::Float64)})
      .cast(DType::Int32);
}

Value dequantize(const Value& x, const Value& scale, const Value& zeroPoint) {
  return withoutZeroPoint(x, zeroPoint, scale.type()) * scale;
}

Results linearQuantizedConv(const Call& node) {
  const Value weights = node.input(3);
  Value bias = node.optional(8);
  if (bias) bias = dequantize(bias, node.input(1) * node.input(4), {});
  const Value y =
      emit(convolutionOf(node), {dequantize(node.input(0), node.input(1), node.input(2)),
                                 dequantize(weights, spreadAlong(node.input(4), 0, weights),
                                            spreadAlong(node.input(5), 0, weights)),
                                 bias});
  return quantize(y / node.input(6), node.input(7), node.input(7).type());
}

Results linearQuantizedMatMul(const Call& node) {
  const Value y =
      emit(ops::MatMul{}, {dequantize(node.input(0), perRow(node.input(1)), perRow(node.input(2))),
                           dequantize(node.input(3), node.input(4), node.input(5))});
  return quantize(y / node.input(6), node.input(7), node.input(7).type());
}

constexpr std::string_view kIntegersOnly = "Integers of 8 bits or more.";
constexpr std::string_view kInFloat32 = "Computed in float32.";
constexpr std::string_view kInFloat64 = "Computed in float64.";

constexpr OpRow kQuantizedRows[] = {
    {"ConvInteger", 10, convInteger, kInFloat64},
    {"DequantizeLinear", 10, dequantizeLinear, kIntegersOnly},
    {"DynamicQuantizeLinear", 11, dynamicQuantizeLinear},
    {"MatMulInteger", 10, matMulInteger, kInFloat64},
    {"QLinearConv", 10, linearQuantizedConv, kInFloat32},
    {"QLinearMatMul", 10, linearQuantizedMatMul, kInFloat32},
    {"QuantizeLinear", 10, quantizeLinear, kIntegersOnly},
};

}  // namespace

OpRows quantizedOps() { return kQuantizedRows; }

}  // namespace saker::onnx
