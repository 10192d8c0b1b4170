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

template <Function function>
Results binary(const Call& node) {
  return combine(function, node.input(0), node.input(1));
}

template <Function function>
Results swapped(const Call& node) {
  return combine(function, node.input(1), node.input(0));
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

Results divide(const Call& node) { return node.input(0) / node.input(1); }

Results modulo(const Call& node) {
  const Value x = node.input(0);
  if (!node.flag("fmod")) return x % node.input(1);
  return combine(isFloat(x.type()) ? F::Fmod : F::Remainder, x, node.input(1));
}

Results power(const Call& node) {
  const Value base = node.input(0);
  const DType type = isFloat(base.type()) ? base.type() : DType::Float64;
  return combine(F::Pow, base.cast(type), node.input(1).cast(type)).cast(base.type());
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

Results castLike(const Call& node) { return castTo(node.input(0), node.input(1).storedType()); }

Results identity(const Call& node) { return node.input(0); }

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
  if (node.opset() < 11) {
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
    "No strings, 8-bit floats or types under 8 bits. A cast to a 16-bit float rounds only at an "
    "output.";

constexpr OpRow kElementwiseRows[] = {
    {"Abs", 6, unary<F::Abs>},
    {"Acos", 7, unary<F::Acos>},
    {"Acosh", 9, unary<F::Acosh>},
    {"Add", 7, binary<F::Add>},
    {"And", 7, binary<F::And>},
    {"Asin", 7, unary<F::Asin>},
    {"Asinh", 9, unary<F::Asinh>},
    {"Atan", 7, unary<F::Atan>},
    {"Atanh", 9, unary<F::Atanh>},
    {"BitShift", 11, bitShift},
    {"BitwiseAnd", 18, binary<F::And>},
    {"BitwiseNot", 18, bitwiseNot},
    {"BitwiseOr", 18, binary<F::Or>},
    {"BitwiseXor", 18, binary<F::Xor>},
    {"Cast", 6, cast, kCastLimits},
    {"CastLike", 15, castLike, "As Cast."},
    {"Ceil", 6, unary<F::Ceil>},
    {"Celu", 12, celu},
    {"Clip", 6, clip},
    {"Cos", 7, unary<F::Cos>},
    {"Cosh", 9, unary<F::Cosh>},
    {"Div", 7, divide},
    {"Dropout", 7, dropout, "No training mode."},
    {"Elu", 6, elu},
    {"Equal", 7, binary<F::Equal>},
    {"Erf", 9, unary<F::Erf>},
    {"Exp", 6, unary<F::Exp>},
    {"Floor", 6, unary<F::Floor>},
    {"Gelu", 20, gelu},
    {"Greater", 7, swapped<F::Less>},
    {"GreaterOrEqual", 12, swapped<F::LessOrEqual>},
    {"HardSigmoid", 6, hardSigmoid},
    {"HardSwish", 14, unary<F::HardSwish>},
    {"Identity", 1, identity},
    {"IsInf", 10, isInfinite},
    {"IsNaN", 9, isNan},
    {"LeakyRelu", 6, leakyRelu},
    {"Less", 7, binary<F::Less>},
    {"LessOrEqual", 12, binary<F::LessOrEqual>},
    {"Log", 6, unary<F::Log>},
    {"Max", 6, variadic<F::Max>},
    {"Mean", 6, mean},
    {"Min", 6, variadic<F::Min>},
    {"Mish", 18, unary<F::Mish>},
    {"Mod", 10, modulo},
    {"Mul", 7, binary<F::Mul>},
    {"Neg", 6, unary<F::Neg>},
    {"Not", 1, logicalNot},
    {"Or", 7, binary<F::Or>},
    {"PRelu", 7, binary<F::PRelu>},
    {"Pow", 7, power, "Integers are raised in float64."},
    {"Reciprocal", 6, unary<F::Reciprocal>},
    {"Relu", 6, relu},
    {"Round", 11, unary<F::Round>},
    {"Selu", 6, selu},
    {"Shrink", 9, shrink},
    {"Sigmoid", 6, unary<F::Sigmoid>},
    {"Sign", 9, unary<F::Sign>},
    {"Sin", 7, unary<F::Sin>},
    {"Sinh", 9, unary<F::Sinh>},
    {"Softplus", 1, unary<F::Softplus>},
    {"Softsign", 1, softsign},
    {"Sqrt", 6, unary<F::Sqrt>},
    {"Sub", 7, binary<F::Sub>},
    {"Sum", 6, variadic<F::Add>},
    {"Swish", 24, swish},
    {"Tan", 7, unary<F::Tan>},
    {"Tanh", 6, unary<F::Tanh>},
    {"ThresholdedRelu", 10, thresholdedRelu},
    {"Where", 9, choose},
    {"Xor", 7, binary<F::Xor>},
};

}  // namespace

OpRows elementwiseOps() { return kElementwiseRows; }

}  // namespace saker::onnx
