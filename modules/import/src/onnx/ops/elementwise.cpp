// Converters of the ops that work on each element alone.
#include <cfloat>
#include <cmath>

#include "onnx/call.hpp"

namespace saker::onnx {
namespace {

using F = Function;

template <Function function>
Results unary(const Call& node) {
  return compute(function, node.input(0));
}

// Before opset 7, its axes could line up with the first operand's from a given one on.
Value secondOperand(const Call& node) {
  const Value y = node.input(1);
  if (!node.flag("broadcast") || !node.has("axis")) return y;
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis");
  if (const std::optional<int> rank = x.knownRank(); rank && y.knownRank()) {
    return y.unsqueeze(axisRange(*y.knownRank(), *rank - normalizeAxis(axis, *rank)));
  }
  return y.reshape({y.shape(), y.ints({1}).expand({x.shape(axis).size(0) - y.rank()})});
}

template <Function function>
Results binary(const Call& node) {
  return combine(function, node.input(0), secondOperand(node));
}

template <Function function>
Results swapped(const Call& node) {
  return combine(function, secondOperand(node), node.input(0));
}

Value foldInputs(const Call& node, Function function) {
  Value result = node.input(0);
  for (size_t i = 1; i < node.inputCount(); ++i) {
    result = combine(function, result, node.input(i));
  }
  return result;
}

template <Function function>
Results variadic(const Call& node) {
  return foldInputs(node, function);
}

Results mean(const Call& node) { return foldInputs(node, F::Add) / node.inputCount(); }

Results divide(const Call& node) { return node.input(0) / secondOperand(node); }

Results modulo(const Call& node) {
  const Value x = node.input(0);
  if (!node.flag("fmod")) return x % node.input(1);
  return combine(isFloat(x.type()) ? F::Fmod : F::Remainder, x, node.input(1));
}

Results power(const Call& node) {
  const Value base = node.input(0);
  const DType type = isFloat(base.type()) ? base.type() : DType::Float64;
  return combine(F::Pow, base.cast(type), secondOperand(node).cast(type)).cast(base.type());
}

Results bitShift(const Call& node) {
  require(node.has("direction"), "the attribute 'direction' is missing");
  const auto shift =
      node.choice<F>("direction", {{"LEFT", F::ShiftLeft}, {"RIGHT", F::ShiftRight}});
  return combine(shift, node.input(0), node.input(1));
}

Results bitwiseNot(const Call& node) { return combine(F::Xor, node.input(0), -1); }

Results logicalNot(const Call& node) { return negated(node.input(0)); }

Results isNan(const Call& node) { return negated(equal(node.input(0), node.input(0))); }

Results isInfinite(const Call& node) {
  // Nothing equals NaN.
  const Value x = node.input(0);
  return combine(F::Or, equal(x, node.flag("detect_positive", true) ? INFINITY : NAN),
                 equal(x, node.flag("detect_negative", true) ? -INFINITY : NAN));
}

Results choose(const Call& node) { return where(node.input(0), node.input(1), node.input(2)); }

Value castTo(const Value& value, DType type) { return value.cast(type).storedAs(type); }

Results cast(const Call& node) { return castTo(node.input(0), node.type("to")); }

Results castLike(const Call& node) {
  const NarrowType* narrow = node.input(1).narrowType();
  return castTo(node.input(0),
                narrow != nullptr ? elementType(narrow->code) : node.input(1).storedType());
}

Results identity(const Call& node) { return std::vector{node.binding(0)}; }

Results dropout(const Call& node) {
  const Value x = node.input(0);
  if (const Value training = node.optional(2)) {
    require(training.constant() && training.constant().toScalar() == 0,
            "training mode is not supported");
  }
  if (!node.wants(1)) return x;
  const DType maskType = node.opset() < 10 ? x.type() : DType::Bool;
  return {x, x.make(HostTensor::scalar(maskType, 1)).expand({x.shape()})};
}

Results relu(const Call& node) {
  const Value x = node.input(0);
  return isFloat(x.type()) ? compute(F::Relu, x) : maximum(x, 0);
}

Value clipBetween(const Value& x, double low, double high) {
  if (low == 0 && high >= FLT_MAX) return compute(F::Relu, x);
  return compute(F::Clip, x, std::min(low, high), high);
}

Results clip(const Call& node) {
  const Value x = node.input(0);
  if (node.has("min") || node.has("max")) {
    return clipBetween(x, node.number("min", -FLT_MAX), node.number("max", FLT_MAX));
  }
  const Value low = node.optional(1);
  const Value high = node.optional(2);
  if (x.type() == DType::Float32 && (!low || low.constant()) && (!high || high.constant())) {
    return clipBetween(x, low ? low.constant().toScalar() : -FLT_MAX,
                       high ? high.constant().toScalar() : FLT_MAX);
  }
  const Value raised = low ? maximum(x, low) : x;
  return high ? minimum(raised, high) : raised;
}

Results leakyRelu(const Call& node) {
  return compute(F::LeakyRelu, node.input(0), node.number("alpha", 0.01F));
}

// Before opset 7, a vector of slopes ran along the channels.
Results parametricRelu(const Call& node) {
  const Value x = node.input(0);
  const Value slopes = node.input(1);
  const bool perChannel = node.opset() < 7 && slopes.knownRank() == 1 && slopes.knownCount() != 1;
  return combine(F::PRelu, x, perChannel ? slopes.along(1, x) : slopes);
}

Results elu(const Call& node) { return compute(F::Elu, node.input(0), node.number("alpha", 1)); }

Results selu(const Call& node) {
  return compute(F::Elu, node.input(0), node.number("alpha", 1.67326319F)) *
         node.number("gamma", 1.05070102F);
}

Results celu(const Call& node) {
  const Value x = node.input(0);
  const float alpha = node.number("alpha", 1);
  return where(less(x, 0), (compute(F::Exp, x / alpha) - 1) * alpha, x);
}

Results hardSigmoid(const Call& node) {
  return compute(F::HardSigmoid, node.input(0), node.number("alpha", 0.2F),
                 node.number("beta", 0.5F));
}

Results gelu(const Call& node) {
  return compute(node.choice<F>("approximate", {{"none", F::Gelu}, {"tanh", F::GeluTanh}}),
                 node.input(0));
}

Results swish(const Call& node) {
  const Value x = node.input(0);
  const float alpha = node.number("alpha", 1);
  return alpha == 1 ? compute(F::Silu, x) : x * compute(F::Sigmoid, x * alpha);
}

Results softsign(const Call& node) { return node.input(0) / (compute(F::Abs, node.input(0)) + 1); }

Results thresholdedRelu(const Call& node) {
  return where(less(node.number("alpha", 1), node.input(0)), node.input(0), 0);
}

Results shrink(const Call& node) {
  const DType type = node.input(0).type();
  const Value x = node.input(0).cast(isFloat(type) ? type : DType::Float64);
  const float bias = node.number("bias", 0);
  const float limit = node.number("lambd", 0.5F);
  return where(less(x, -limit), x + bias, where(less(limit, x), x - bias, 0)).cast(type);
}

constexpr std::string_view kCastLimits =
    "Not to strings, 8-bit floats or types under 8 bits. A cast to a 16-bit float rounds only at "
    "an output.";

constexpr OpRow kElementwiseRows[] = {
    {"Abs", 1, unary<F::Abs>},
    {"Acos", 7, unary<F::Acos>},
    {"Acosh", 9, unary<F::Acosh>},
    {"Add", 1, binary<F::Add>},
    {"And", 1, binary<F::And>},
    {"Asin", 7, unary<F::Asin>},
    {"Asinh", 9, unary<F::Asinh>},
    {"Atan", 7, unary<F::Atan>},
    {"Atanh", 9, unary<F::Atanh>},
    {"BitShift", 11, bitShift},
    {"BitwiseAnd", 18, binary<F::And>},
    {"BitwiseNot", 18, bitwiseNot},
    {"BitwiseOr", 18, binary<F::Or>},
    {"BitwiseXor", 18, binary<F::Xor>},
    {"Cast", 1, cast, kCastLimits},
    {"CastLike", 15, castLike, "As Cast."},
    {"Ceil", 1, unary<F::Ceil>},
    {"Celu", 12, celu},
    {"Clip", 1, clip},
    {"Cos", 7, unary<F::Cos>},
    {"Cosh", 9, unary<F::Cosh>},
    {"Div", 1, divide},
    {"Dropout", 1, dropout, "No training mode."},
    {"Elu", 1, elu},
    {"Equal", 1, binary<F::Equal>},
    {"Erf", 9, unary<F::Erf>},
    {"Exp", 1, unary<F::Exp>},
    {"Floor", 1, unary<F::Floor>},
    {"Gelu", 20, gelu},
    {"Greater", 1, swapped<F::Less>},
    {"GreaterOrEqual", 12, swapped<F::LessOrEqual>},
    {"HardSigmoid", 1, hardSigmoid},
    {"HardSwish", 14, unary<F::HardSwish>},
    {"Identity", 1, identity},
    {"IsInf", 10, isInfinite},
    {"IsNaN", 9, isNan},
    {"LeakyRelu", 1, leakyRelu},
    {"Less", 1, binary<F::Less>},
    {"LessOrEqual", 12, binary<F::LessOrEqual>},
    {"Log", 1, unary<F::Log>},
    {"Max", 1, variadic<F::Max>},
    {"Mean", 1, mean},
    {"Min", 1, variadic<F::Min>},
    {"Mish", 18, unary<F::Mish>},
    {"Mod", 10, modulo},
    {"Mul", 1, binary<F::Mul>},
    {"Neg", 1, unary<F::Neg>},
    {"Not", 1, logicalNot},
    {"Or", 1, binary<F::Or>},
    {"PRelu", 1, parametricRelu},
    {"Pow", 1, power, "Integers are raised in float64."},
    {"Reciprocal", 1, unary<F::Reciprocal>},
    {"Relu", 1, relu},
    {"Round", 11, unary<F::Round>},
    {"Selu", 1, selu},
    {"Shrink", 9, shrink},
    {"Sigmoid", 1, unary<F::Sigmoid>},
    {"Sign", 9, unary<F::Sign>},
    {"Sin", 7, unary<F::Sin>},
    {"Sinh", 9, unary<F::Sinh>},
    {"Softplus", 1, unary<F::Softplus>},
    {"Softsign", 1, softsign},
    {"Sqrt", 1, unary<F::Sqrt>},
    {"Sub", 1, binary<F::Sub>},
    {"Sum", 1, variadic<F::Add>},
    {"Swish", 24, swish},
    {"Tan", 7, unary<F::Tan>},
    {"Tanh", 1, unary<F::Tanh>},
    {"ThresholdedRelu", 1, thresholdedRelu},
    {"Where", 9, choose},
    {"Xor", 1, binary<F::Xor>},
};

}  // namespace

OpRows elementwiseOps() { return kElementwiseRows; }

}  // namespace saker::onnx
