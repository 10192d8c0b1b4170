// TFLite's arithmetic: elementwise ops, reductions and products.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/ops/cumulative.hpp"
#include "graph/ops/linear.hpp"
#include "tflite/lowering.hpp"

namespace saker::tflite {
namespace {

Operands applied(const Call& call, Function function, double a = 0, double b = 0) {
  Values values;
  const bool moved = call.build.align(call.inputs, values);
  return {{call.build.apply(function, values, a, b), moved}};
}

template <Function kFunction>
Operands single(const Call& call) {
  return applied(call, kFunction);
}

template <int kLow>
Operands clipUpToOne(const Call& call) {
  return applied(call, Function::Clip, kLow, 1);
}

Operands gelu(const Call& call) {
  return applied(call, call.options.flag("approximate") ? Function::GeluTanh : Function::Gelu);
}

Operands arcTangent(const Call& call) {
  Translator& build = call.build;
  Values operands;
  const bool moved = build.align(call.inputs, operands);
  const ValueId y = operands[0];
  const ValueId x = operands[1];
  const auto number = [&](double value) { return build.scalar(build.type(y), value); };
  const auto where = [&](Function comparison, ValueId value, ValueId then, ValueId otherwise) {
    return build.apply(Function::Where, {build.withNumber(comparison, value, 0), then, otherwise});
  };
  const ValueId slope = build.apply(Function::Div, {y, build.apply(Function::Abs, {x})});
  const ValueId ahead = where(Function::Equal, y, y, build.apply(Function::Atan, {slope}));
  const ValueId halfTurn =
      where(Function::Less, y, number(-std::numbers::pi), number(std::numbers::pi));
  return {{where(Function::Less, x, build.apply(Function::Sub, {halfTurn, ahead}), ahead), moved}};
}

// Rounds to the grid of training, whose ends are moved so that it holds 0.
Operands fakeQuantize(const Call& call) {
  Translator& build = call.build;
  const int64_t bits = call.options.integer("num_bits");
  const float low = call.options.number("min");
  const float high = call.options.number("max");
  require(bits >= 2 && bits <= 16 && low < high, "expected 2 to 16 bits over a range, found ", bits,
          " from ", low, " to ", high);
  const auto steps = static_cast<float>((1 << bits) - (call.options.flag("narrow_range") ? 2 : 1));
  const float step = (high - low) / steps;
  const float first = -std::round(std::clamp(-low / step, 0.0F, steps));
  const Operand input = call.inputs[0];
  const ValueId rounded =
      build.apply(Function::Round, {build.withNumber(Function::Div, input.value, step)});
  return {{build.scaled(build.apply(Function::Clip, {rounded}, first, first + steps), step),
           input.moved}};
}

Operands softmax(const Call& call) {
  const Operand input = call.inputs[0];
  return call.as("Softmax",
                 {{call.build.scaled(input.value, call.options.number("beta")), input.moved}}, {});
}

Operands l2Normalization(const Call& call) {
  const Operand input = call.inputs[0];
  const Ints axes = call.build.heldAxes(input, {-1});
  return {{call.build.normalizeL2(input.value, axes, 1e-12F), input.moved}};
}

template <bool kAll>
Operands reduceLogically(const Call& call) {
  Operands operands = call.inputs;
  operands[0].value = call.build.cast(operands[0].value, DType::Int32);
  const Operand result = call.as(kAll ? "Min" : "Max", operands, call.options)[0];
  return {{call.build.cast(result.value, DType::Bool), result.moved}};
}

Operands cumulativeSum(const Call& call) {
  const Operand input = call.inputs[0];
  const int axis = call.build.heldAxis(input, castValue<int64_t>(call.constant(1).toScalar()));
  const ops::Cumulative op{.exclusive = call.options.flag("exclusive"),
                           .reverse = call.options.flag("reverse")};
  return {{call.build.add(op, {input.value, call.build.ints({axis})}), input.moved}};
}

// The weights are [out,in].
Operands fullyConnected(const Call& call) {
  Translator& build = call.build;
  require(call.options.integer("weights_format", 0) == 0, "shuffled weights are unsupported");
  const ValueId weights = build.reordered(call.plain(1, 2), {1, 0});
  ValueId data = call.plain(0);
  if (!call.options.flag("keep_num_dims")) {
    data = build.reshapeTo(data, {build.ints({-1}), build.sizes(weights, 0, 1)});
  }
  const ValueId product = build.add(ops::MatMul{}, {data, weights});
  if (call.inputs.size() < 3) return {{product}};
  return {{build.apply(Function::Add, {product, call.plain(2)})}};
}

constexpr OpRow kMathRows[] = {
    {"ABS", "AbsVal", 1, 1, "Abs"},
    {"ADD", "Eltwise", 2, 2, "Add"},
    {"ADD_N", "Eltwise", 1, kAnyInputs, "AddN"},
    {"ARG_MAX", "Arg", 2, 2, "ArgMax"},
    {"ARG_MIN", "Arg", 2, 2, "ArgMin"},
    {"ATAN2", "Eltwise", 2, 2, arcTangent},
    {"BATCH_MATMUL", "MatMul", 2, 2, "BatchMatMulV2"},
    {"BITWISE_XOR", "Eltwise", 2, 2, single<Function::Xor>},
    {"CEIL", "Ceil", 1, 1, "Ceil"},
    {"COS", "Cos", 1, 1, "Cos"},
    {"CUMSUM", "CumSum", 2, 2, cumulativeSum},
    {"DIV", "Eltwise", 2, 2, "Div"},
    {"ELU", "ELU", 1, 1, "Elu"},
    {"EQUAL", "Compare", 2, 2, "Equal"},
    {"EXP", "Exp", 1, 1, "Exp"},
    {"FAKE_QUANT", "Quantize", 1, 1, fakeQuantize},
    {"FLOOR", "Floor", 1, 1, "Floor"},
    {"FLOOR_DIV", "Eltwise", 2, 2, "FloorDiv"},
    {"FLOOR_MOD", "Eltwise", 2, 2, "FloorMod"},
    {"FULLY_CONNECTED", "InnerProduct", 2, 3, fullyConnected},
    {"GELU", "Gelu", 1, 1, gelu},
    {"GREATER", "Compare", 2, 2, "Greater"},
    {"GREATER_EQUAL", "Compare", 2, 2, "GreaterEqual"},
    {"HARD_SWISH", "HardSwish", 1, 1, single<Function::HardSwish>},
    {"L2_NORMALIZATION", "Normalize", 1, 1, l2Normalization},
    {"LEAKY_RELU", "ReLU", 1, 1, "LeakyRelu"},
    {"LESS", "Compare", 2, 2, "Less"},
    {"LESS_EQUAL", "Compare", 2, 2, "LessEqual"},
    {"LOG", "Log", 1, 1, "Log"},
    {"LOGICAL_AND", "Eltwise", 2, 2, "LogicalAnd"},
    {"LOGICAL_NOT", "Not", 1, 1, "LogicalNot"},
    {"LOGICAL_OR", "Eltwise", 2, 2, "LogicalOr"},
    {"LOGISTIC", "Sigmoid", 1, 1, "Sigmoid"},
    {"LOG_SOFTMAX", "Softmax", 1, 1, "LogSoftmax"},
    {"MAXIMUM", "Eltwise", 2, 2, "Maximum"},
    {"MEAN", "Reduce", 2, 2, "Mean"},
    {"MINIMUM", "Eltwise", 2, 2, "Minimum"},
    {"MUL", "Eltwise", 2, 2, "Mul"},
    {"NEG", "Power", 1, 1, "Neg"},
    {"NOT_EQUAL", "Compare", 2, 2, "NotEqual"},
    {"POW", "Power", 2, 2, "Pow"},
    {"PRELU", "PReLU", 2, 2, single<Function::PRelu>},
    {"REDUCE_ALL", "Reduce", 2, 2, reduceLogically<true>},
    {"REDUCE_ANY", "Reduce", 2, 2, reduceLogically<false>},
    {"REDUCE_MAX", "Reduce", 2, 2, "Max"},
    {"REDUCE_MIN", "Reduce", 2, 2, "Min"},
    {"REDUCE_PROD", "Reduce", 2, 2, "Prod"},
    {"RELU", "ReLU", 1, 1, "Relu"},
    {"RELU6", "ReLU6", 1, 1, "Relu6"},
    {"RELU_0_TO_1", "ReLU6", 1, 1, clipUpToOne<0>},
    {"RELU_N1_TO_1", "ReLU6", 1, 1, clipUpToOne<-1>},
    {"ROUND", "Round", 1, 1, "Round"},
    {"RSQRT", "Power", 1, 1, "Rsqrt"},
    {"SELECT", "Where", 3, 3, "Select"},
    {"SELECT_V2", "Where", 3, 3, "SelectV2"},
    {"SIGN", "Sign", 1, 1, "Sign"},
    {"SIN", "Sin", 1, 1, "Sin"},
    {"SOFTMAX", "Softmax", 1, 1, softmax},
    {"SQRT", "Sqrt", 1, 1, "Sqrt"},
    {"SQUARE", "Power", 1, 1, "Square"},
    {"SQUARED_DIFFERENCE", "Eltwise", 2, 2, "SquaredDifference"},
    {"SUB", "Eltwise", 2, 2, "Sub"},
    {"SUM", "Reduce", 2, 2, "Sum"},
    {"TANH", "TanH", 1, 1, "Tanh"},
};

}  // namespace

std::span<const OpRow> mathRows() { return kMathRows; }

}  // namespace saker::tflite
