// Converters of the quantised ops. Each becomes its float op between conversions, which the
// compiler folds into 8-bit steps where they are a Quantize or a Dequantize.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "graph/ops/quantized.hpp"
#include "graph/ops/views.hpp"
#include "onnx/ops/expansions.hpp"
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

// A scale or zero point, shaped to broadcast against input 0.
Value parameterOf(const Call& node, size_t index) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  if (!node.optional(index)) return {};
  if (node.integer("block_size", 0) == 0) return spreadAlong(node.input(index), axis, x);
  return node.input(index).gather(axis, countTo(x.size(axis)) / node.positive("block_size"));
}

// For 8 bits with one constant scale and zero point.
std::optional<Quantization> asQuantization(DType type, const Value& scale, const Value& zeroPoint) {
  const auto isOneNumber = [](const Value& v) { return v.constant() && v.knownCount() == 1; };
  if (!isEightBit(type) || scale.type() != DType::Float32 || !isOneNumber(scale) ||
      (zeroPoint && (!isOneNumber(zeroPoint) || zeroPoint.type() != type))) {
    return {};
  }
  const auto step = static_cast<float>(scale.constant().toScalar());
  if (!std::isnormal(step) || step < 0) return {};
  return Quantization{type, step,
                      zeroPoint ? static_cast<int32_t>(zeroPoint.constant().toScalar()) : 0};
}

// For E4M3 floats with one constant scale, and no zero point but 0.
std::optional<Quantization> asFloat8(const NarrowType* type, const Value& scale,
                                     const Value& zeroPoint) {
  constexpr int64_t kE4M3 = 17;
  const bool isCentred = !zeroPoint || (zeroPoint.constant() && zeroPoint.knownCount() == 1 &&
                                        zeroPoint.constant().toScalar() == 0);
  if (type == nullptr || type->code != kE4M3 || !isCentred) return {};
  const std::optional<Quantization> form = asQuantization(DType::UInt8, scale, {});
  return form ? std::optional(Quantization::float8(form->scale)) : std::nullopt;
}

// Such floats are held as their values. These are the bits that quantizeLinear decoded them from.
Value bitsBehind(const Value& floats) {
  const std::vector<Node>& nodes = floats.builder().graph().nodes;
  const auto writer = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node& node) {
    return node.outputs == Values{floats.id()};
  });
  const auto* decoding = writer != nodes.rend() ? writer->op.as<ops::Dequantize>() : nullptr;
  const bool isBare = decoding != nullptr && decoding->from == Quantization::float8(1);
  return isBare ? Value(floats.builder(), writer->inputs[0]) : Value();
}

Value dequantize(const Value& x, const Value& scale, const Value& zeroPoint) {
  if (const auto form = asFloat8(x.narrowType(), scale, zeroPoint); form && !x.constant()) {
    if (const Value bits = bitsBehind(x)) return emit(ops::Dequantize{*form}, {bits});
  }
  if (const auto form = asQuantization(x.type(), scale, zeroPoint)) {
    return emit(ops::Dequantize{*form}, {x});
  }
  return withoutZeroPoint(x, zeroPoint, scale.type()) * scale;
}

// `fallback` is the type if there is no zero point.
Value quantizeBy(const Value& x, const Value& scale, const Value& zeroPoint, DType fallback) {
  const DType type = zeroPoint ? zeroPoint.type() : fallback;
  if (const auto form = asQuantization(type, scale, zeroPoint)) {
    return emit(ops::Quantize{*form}, {x});
  }
  return quantize(x / scale, zeroPoint, type);
}

// A float keeps the bits of its mantissa. An error of the logarithm matters only next to a power of
// two, where both spacings round alike.
Value roundedTo(const NarrowType& type, const Value& steps, const Value& zeroPoint) {
  if (type.heldAs != DType::Float32) {
    const Value integers = quantize(steps, zeroPoint, DType::Int16);
    return minimum(maximum(integers, type.lowest), type.highest).cast(type.heldAs);
  }
  const Value x =
      compute(Function::Clip, zeroPoint ? steps + zeroPoint : steps, type.lowest, type.highest);
  const Value magnitude = maximum(compute(Function::Abs, x), std::ldexp(1, type.leastExponent));
  const Value exponent =
      compute(Function::Floor, compute(Function::Log, magnitude) * std::numbers::log2e);
  const Value spacing = combine(Function::Pow, 2, exponent - type.mantissaBits);
  return compute(Function::Round, x / spacing) * spacing;
}

Results quantizeLinear(const Call& node) {
  const Value x = node.input(0).cast(DType::Float32);
  const Value scale = parameterOf(node, 1).cast(DType::Float32);
  const NarrowType* narrow = node.optional(2) ? node.input(2).narrowType()
                                              : findNarrowType(node.integer("output_dtype", 0));
  const bool saturates = node.flag("saturate", true);
  if (narrow != nullptr) {
    require(saturates || narrow->bits < 8, "8-bit floats that do not saturate are not supported");
    if (const auto form = asFloat8(narrow, scale, parameterOf(node, 2))) {
      const Value bits = emit(ops::Quantize{*form}, {x});
      return emit(ops::Dequantize{Quantization::float8(1)}, {bits})
          .storedAs(narrow->heldAs, narrow);
    }
    return roundedTo(*narrow, x / scale, parameterOf(node, 2)).storedAs(narrow->heldAs, narrow);
  }
  return quantizeBy(x, scale, parameterOf(node, 2),
                    node.optional(2) ? DType::UInt8 : node.type("output_dtype", DType::UInt8));
}

Results dequantizeLinear(const Call& node) {
  const DType type = node.type("output_dtype", node.input(1).storedType());
  return dequantize(node.input(0), parameterOf(node, 1), parameterOf(node, 2))
      .cast(type)
      .storedAs(type);
}

Results dynamicQuantizeLinear(const Call& node) {
  const auto [integers, scale, zeroPoint] = quantizedByItsRange(node.input(0));
  return {integers, scale, zeroPoint};
}

// The QLinear ops have each tensor's scale and zero point in two inputs in a row.
Value operandAt(const Call& node, size_t index) {
  return dequantize(node.input(index), node.input(index + 1), node.optional(index + 2));
}

Value resultAt(const Call& node, size_t index, const Value& y, size_t typedLike = 0) {
  return quantizeBy(y, node.input(index), node.optional(index + 1), node.input(typedLike).type());
}

// Input 3, with one scale or one for each index of the axis.
Value weightsAlong(const Call& node, int64_t axis) {
  const Value weights = node.input(3);
  return dequantize(weights, spreadAlong(node.input(4), axis, weights),
                    spreadAlong(node.optional(5), axis, weights));
}

// The Int32 of a bias count in steps of the data's scale times the weights'.
Value biasAt(const Call& node, size_t index) {
  const Value bias = node.optional(index);
  return bias ? dequantize(bias, node.input(1) * node.input(4), {}) : bias;
}

// Works on input 0 as [N,C,...], whichever way the node's operands lie.
template <class Work>
Value withChannelsFirst(const Call& node, const Work& work) {
  const Value x = operandAt(node, 0);
  if (!node.flag("channels_last")) return work(x);
  const int rank = node.rank(0);
  return work(x.transpose(toChannelsFirst(rank))).transpose(toChannelsLast(rank));
}

Results linearQuantizedConv(const Call& node) {
  return resultAt(node, 6, withChannelsFirst(node, [&](const Value& x) {
                    return emit(convolutionOf(node), {x, weightsAlong(node, 0), biasAt(node, 8)});
                  }));
}

Results linearQuantizedMatMul(const Call& node) {
  const Value left = dequantize(node.input(0), perRow(node.input(1)), perRow(node.input(2)));
  return resultAt(node, 6, emit(ops::MatMul{}, {left, operandAt(node, 3)}));
}

Results quantizedGemm(const Call& node) {
  const auto matrix = [&](const Value& x, std::string_view transposed) {
    return node.flag(transposed) ? x.transpose({1, 0}) : x;
  };
  const Value weights = weightsAlong(node, node.flag("transB") ? 0 : 1);
  Value y = emit(ops::MatMul{}, {matrix(operandAt(node, 0), "transA"), matrix(weights, "transB")});
  if (const Value bias = biasAt(node, 6)) y = y + bias;
  if (const float alpha = node.number("alpha", 1); alpha != 1) y = y * alpha;
  return node.optional(7) ? resultAt(node, 7, y) : y;
}

template <Function Combine>
Results linearQuantizedBinary(const Call& node) {
  return resultAt(node, 6, combine(Combine, operandAt(node, 0), operandAt(node, 3)));
}

template <Function Activation>
Results linearQuantizedActivation(const Call& node) {
  const float alpha = Activation == Function::LeakyRelu ? node.number("alpha", 0.01F) : 0;
  return resultAt(node, 3, compute(Activation, operandAt(node, 0), alpha));
}

Results linearQuantizedGlobalAverage(const Call& node) {
  const auto average = [](const Value& x) {
    return x.reduce(Reduction::Mean, {x.axesFrom(2)}, true);
  };
  return resultAt(node, 3, withChannelsFirst(node, average));
}

Results linearQuantizedAverage(const Call& node) {
  const ops::Pool pool = poolOf(node, ops::Pool::Kind::Average);
  return resultAt(node, 3,
                  withChannelsFirst(node, [&](const Value& x) { return emit(pool, {x}); }));
}

Results linearQuantizedConcat(const Call& node) {
  std::vector<Value> parts{operandAt(node, 2)};
  for (size_t i = 5; i < node.inputCount(); i += 3) parts.push_back(operandAt(node, i));
  return resultAt(node, 0, concat(parts, node.integer("axis")), 2);
}

// Before opset 13, all axes from the given one on counted as one.
Results linearQuantizedSoftmax(const Call& node) {
  const Value x = operandAt(node, 0);
  const int64_t axis = node.integer("axis", -1);
  if (node.integer("opset", 13) >= 13) return resultAt(node, 3, emit(ops::Softmax{axis}, {x}));
  const Value y = emit(ops::Softmax{1}, {emit(ops::Flatten{axis}, {x})});
  return resultAt(node, 3, y.reshape({x.shape()}));
}

Results linearQuantizedWhere(const Call& node) {
  return resultAt(node, 7, where(node.input(0), operandAt(node, 1), operandAt(node, 4)), 1);
}

constexpr std::string_view kOfNarrowTypes =
    "Types under 8 bits and E5M2 are computed in float32; no FNUZ types.";
constexpr std::string_view kFolded = "An INT8 step if weights and scales are constant.";

constexpr OpRow kQuantizedRows[] = {
    {"DequantizeLinear", 10, dequantizeLinear, kOfNarrowTypes},
    {"DynamicQuantizeLinear", 11, dynamicQuantizeLinear},
    {"QLinearConv", 10, linearQuantizedConv, kFolded},
    {"QLinearMatMul", 10, linearQuantizedMatMul, kFolded},
    {"QuantizeLinear", 10, quantizeLinear, kOfNarrowTypes},
    {"com.microsoft.DequantizeLinear", 1, dequantizeLinear, kOfNarrowTypes},
    {"com.microsoft.QGemm", 1, quantizedGemm, kFolded},
    {"com.microsoft.QLinearAdd", 1, linearQuantizedBinary<Function::Add>},
    {"com.microsoft.QLinearAveragePool", 1, linearQuantizedAverage},
    {"com.microsoft.QLinearConcat", 1, linearQuantizedConcat},
    {"com.microsoft.QLinearConv", 1, linearQuantizedConv, kFolded},
    {"com.microsoft.QLinearGlobalAveragePool", 1, linearQuantizedGlobalAverage},
    {"com.microsoft.QLinearLeakyRelu", 1, linearQuantizedActivation<Function::LeakyRelu>},
    {"com.microsoft.QLinearMul", 1, linearQuantizedBinary<Function::Mul>},
    {"com.microsoft.QLinearSigmoid", 1, linearQuantizedActivation<Function::Sigmoid>},
    {"com.microsoft.QLinearSoftmax", 1, linearQuantizedSoftmax},
    {"com.microsoft.QLinearWhere", 1, linearQuantizedWhere},
    {"com.microsoft.QuantizeLinear", 1, quantizeLinear, kOfNarrowTypes},
};

}  // namespace

Value withoutZeroPoint(const Value& x, const Value& zeroPoint, DType type) {
  return zeroPoint ? x.cast(type) - zeroPoint.cast(type) : x.cast(type);
}

Value spreadAlong(const Value& parameter, int64_t axis, const Value& data) {
  if (!parameter || parameter.knownRank() == 0) return parameter;
  if (const HostTensor constant = parameter.constant(); constant && constant.count() == 1) {
    return parameter.make(constant.reshaped({}));
  }
  return parameter.knownCount() == 1 ? parameter.reshape({}) : parameter.along(axis, data);
}

Value perRow(const Value& parameter) {
  return parameter && parameter.knownRank() == 1 && parameter.knownCount() != 1
             ? parameter.unsqueeze({1})
             : parameter;
}

QuantizedOperand quantizedByItsRange(const Value& x) {
  const Value low = minimum(x.reduce(Reduction::Min, {}, false), 0);
  const Value range = maximum(x.reduce(Reduction::Max, {}, false), 0) - low;
  const Value scale = where(equal(range, 0), 1, range) / 255;
  const Value zeroPoint = quantize(0 - low / scale, {}, DType::UInt8);
  return {quantize(x / scale, zeroPoint, DType::UInt8), scale, zeroPoint};
}

OpRows quantizedOps() { return kQuantizedRows; }

}  // namespace saker::onnx
