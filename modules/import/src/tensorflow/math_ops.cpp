// TensorFlow's arithmetic: elementwise ops, reductions and products.
#include <algorithm>
#include <cmath>

#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/selection.hpp"
#include "tensorflow/lowering.hpp"

namespace saker::tensorflow {
namespace {

using Kind = ops::Reduce::Kind;

// An elementwise op, whose inputs broadcast in whichever order they are held.
using Formula = ValueId (*)(const Call& call, const Values& x);

template <Formula kFormula, size_t kArity>
Operands elementwise(const Call& call) {
  require(call.inputs.size() == kArity, "expected ", kArity, " inputs, found ", call.inputs.size());
  Values values;
  const bool moved = call.build.align(call.inputs, values);
  return {{kFormula(call, values), moved}};
}

Operands applied(const Call& call, Function function, const Operands& operands, double a = 0,
                 double b = 0) {
  Values values;
  const bool moved = call.build.align(operands, values);
  return {{call.build.apply(function, values, a, b), moved}};
}

template <Function kFunction>
Operands single(const Call& call) {
  return applied(call, kFunction, call.inputs);
}

template <Function kFunction>
Operands swapped(const Call& call) {
  return applied(call, kFunction, {call.input(1), call.input(0)});
}

Operands relu6(const Call& call) { return applied(call, Function::Clip, call.inputs, 0, 6); }
Operands elu(const Call& call) { return applied(call, Function::Elu, call.inputs, 1); }
Operands leakyRelu(const Call& call) {
  return applied(call, Function::LeakyRelu, call.inputs, call.attributes.number("alpha", 0.2F));
}

ValueId selu(const Call& call, const Values& x) {
  return call.build.scaled(call.build.apply(Function::Elu, x, 1.6732632423543772),
                           1.0507009873554805);
}
ValueId softsign(const Call& call, const Values& x) {
  const ValueId below = call.build.withNumber(Function::Add, call.build.apply(Function::Abs, x), 1);
  return call.build.apply(Function::Div, {x[0], below});
}
ValueId square(const Call& call, const Values& x) {
  return call.build.apply(Function::Mul, {x[0], x[0]});
}
ValueId squaredDifference(const Call& call, const Values& x) {
  return square(call, {call.build.apply(Function::Sub, x)});
}
ValueId rsqrt(const Call& call, const Values& x) {
  return call.build.apply(Function::Reciprocal, {call.build.apply(Function::Sqrt, x)});
}
ValueId erfc(const Call& call, const Values& x) {
  const ValueId one = call.build.scalar(call.build.type(x[0]), 1);
  return call.build.apply(Function::Sub, {one, call.build.apply(Function::Erf, x)});
}
ValueId expMinusOne(const Call& call, const Values& x) {
  return call.build.withNumber(Function::Sub, call.build.apply(Function::Exp, x), 1);
}
ValueId logOfOnePlus(const Call& call, const Values& x) {
  return call.build.apply(Function::Log, {call.build.withNumber(Function::Add, x[0], 1)});
}
ValueId logicalNot(const Call& call, const Values& x) {
  return call.build.withNumber(Function::Xor, x[0], 1);
}
ValueId notEqual(const Call& call, const Values& x) {
  return logicalNot(call, {call.build.apply(Function::Equal, x)});
}

ValueId divide(const Call& call, const Values& x) {
  return call.build.apply(isFloat(call.build.type(x[0])) ? Function::Div : Function::Quotient, x);
}

// Takes the sign of the divisor.
ValueId floorMod(const Call& call, const Values& x) {
  Translator& build = call.build;
  const DType type = build.type(x[0]);
  const ValueId rest = build.apply(isFloat(type) ? Function::Fmod : Function::Remainder, x);
  const ValueId zero = build.scalar(type, 0);
  const auto less = [&](ValueId a, ValueId b) { return build.apply(Function::Less, {a, b}); };
  const ValueId signsDiffer =
      build.apply(Function::Where, {less(x[1], zero), less(zero, rest), less(rest, zero)});
  return build.apply(Function::Where,
                     {signsDiffer, build.apply(Function::Add, {rest, x[1]}), rest});
}

ValueId floorDivide(const Call& call, const Values& x) {
  Translator& build = call.build;
  if (isFloat(build.type(x[0]))) return build.apply(Function::Floor, {divide(call, x)});
  return divide(call, {build.apply(Function::Sub, {x[0], floorMod(call, x)}), x[1]});
}

ValueId clipByValue(const Call& call, const Values& x) {
  Translator& build = call.build;
  return build.apply(Function::Max, {build.apply(Function::Min, {x[0], x[2]}), x[1]});
}

Operands clip(const Call& call) {
  const HostTensor low = call.build.constantOf(call.input(1).value);
  const HostTensor high = call.build.constantOf(call.input(2).value);
  if (low.count() != 1 || high.count() != 1 || !isFloat(low.type())) {
    return elementwise<clipByValue, 3>(call);
  }
  return applied(call, Function::Clip, {call.input(0)}, low.toScalar(), high.toScalar());
}

// The first Select lines a condition of one axis up with the first axis.
Operands select(const Call& call) {
  Operands operands = call.inputs;
  if (call.build.rank(call.input(0).value) == 1) {
    const Ints added = axisRange(1, call.build.rank(call.input(1).value));
    operands[0].value = call.build.unsqueeze(operands[0].value, added);
  }
  return applied(call, Function::Where, operands);
}

Operands addAll(const Call& call) {
  Operands sum{call.input(0)};
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    sum = applied(call, Function::Add, {sum[0], call.inputs[i]});
  }
  return sum;
}

Operands cast(const Call& call) {
  const Operand input = call.input(0);
  const DType type = typeAttribute(call.node, "DstT", DType::Float32);
  const HostTensor known = call.build.constantOf(input.value);
  return {{known ? call.build.constant(known.converted(computedAs(type)))
                 : call.build.cast(input.value, type),
           input.moved}};
}

// Weights that are stored as integers between a minimum and a maximum.
Operands dequantize(const Call& call) {
  const HostTensor stored = call.constant(0);
  require(isInteger(stored.type()) && sizeOf(stored.type()) <= 2,
          "expected weights of 8 or 16 bits, found ", stored.type());
  const double levels = sizeOf(stored.type()) == 1 ? UINT8_MAX : UINT16_MAX;
  const double lowest = stored.type() <= DType::Int16 ? -(levels + 1) / 2 : 0;
  const double minimum = call.constant(1).toScalar();
  const double maximum = call.constant(2).toScalar();
  const std::string mode = call.attributes.word("mode", "MIN_COMBINED");
  require(isOneOf(mode, {"MIN_COMBINED", "MIN_FIRST", "SCALED"}), "unknown mode ", mode);

  double step = (maximum - minimum) / levels;
  double zero = minimum - lowest * step;
  if (mode == "MIN_FIRST" && step != 0) {
    zero = (std::round(static_cast<float>(minimum / step)) - lowest) * step;
  } else if (mode == "SCALED") {
    const double used = lowest + (call.attributes.flag("narrow_range") ? 1 : 0);
    step = std::max(maximum / (lowest + levels), lowest < 0 ? minimum / used : -INFINITY);
    zero = 0;
  }
  const HostTensor weights = stored.converted(DType::Float32);
  for (float& weight : weights.values<float>()) weight = static_cast<float>(weight * step + zero);
  return {{call.build.constant(weights)}};
}

Operands reduced(const Call& call, Kind kind) {
  Translator& build = call.build;
  const Operand input = call.input(0);
  const bool keepDims = call.attributes.flag("keep_dims");
  if (!build.constantOf(call.input(1).value)) {
    const ops::Reduce op{kind, keepDims};
    return {build.fresh(build.add(op, {build.plain(input), call.indices(1)}))};
  }
  const Ints axes = call.constant(1).toInts();
  const Operand kept{build.reduce(kind, input.value, build.heldAxes(input, axes)), input.moved};
  return {keepDims ? kept : build.squeezed(kept, axes)};
}

template <Kind kKind>
Operands reduce(const Call& call) {
  return reduced(call, kKind);
}

template <bool kLargest>
Operands argReduce(const Call& call) {
  Translator& build = call.build;
  const Operand input = call.input(0);
  const ops::ArgReduce op{build.heldAxis(input, call.integer(1)), kLargest};
  const ValueId indices = build.cast(build.add(op, {input.value}),
                                     typeAttribute(call.node, "output_type", DType::Int64));
  return {build.squeezed({indices, input.moved}, {call.integer(1)})};
}

// Only OpenCV's text graphs give an axis, and it counts in the order that callers see.
template <bool kLogarithm>
Operands softmax(const Call& call) {
  const Operand input = call.input(0);
  const ops::Softmax op{call.attributes.has("axis") ? normalizeAxis(call.attributes.integer("axis"),
                                                                    call.build.rank(input.value))
                                                    : call.build.heldAxis(input, -1),
                        kLogarithm};
  return {{call.build.add(op, {input.value}), input.moved}};
}

Operands l2Normalize(const Call& call) {
  const Operand input = call.input(0);
  const Ints axes = call.build.heldAxes(input, call.constant(1).toInts());
  return {{call.build.normalizeL2(input.value, axes, 1e-10F), input.moved}};
}

Operands biasAdd(const Call& call) {
  Translator& build = call.build;
  const ValueId bias = withPairsSwapped(call, call.plain(1), 0);
  if (isChannelsFirst(call.node)) return {{build.withChannels(Function::Add, call.plain(0), bias)}};
  return applied(call, Function::Add, {call.input(0), {bias}});
}

ValueId matrixOperand(const Call& call, size_t index, const char* flag, const char* batchFlag) {
  const ValueId value = call.plain(index);
  if (!call.attributes.flag(flag) && !call.attributes.flag(batchFlag)) return value;
  Ints order = identityPermutation(call.build.rank(value));
  require(order.size() >= 2, "expected a matrix, found ", call.build.shape(value));
  std::swap(order.back(), order[order.size() - 2]);
  return call.build.reordered(value, order);
}

Operands matMul(const Call& call) {
  const ValueId left = matrixOperand(call, 0, "transpose_a", "adj_x");
  const ValueId right = withPairsSwapped(call, matrixOperand(call, 1, "transpose_b", "adj_y"), -1);
  return {call.build.fresh(call.build.add(ops::MatMul{}, {left, right}))};
}

constexpr OpKind kMathOps[] = {
    {"Abs", "AbsVal", single<Function::Abs>},
    {"Add", "Eltwise", single<Function::Add>},
    {"AddN", "Eltwise", addAll},
    {"AddV2", "Eltwise", single<Function::Add>},
    {"ArgMax", "Arg", argReduce<true>},
    {"ArgMin", "Arg", argReduce<false>},
    {"BatchMatMul", "MatMul", matMul},
    {"BatchMatMulV2", "MatMul", matMul},
    {"BatchMatMulV3", "MatMul", matMul},
    {"BiasAdd", "Scale", biasAdd},
    {"BiasAddV1", "Scale", biasAdd},
    {"Cast", "Cast", cast},
    {"Ceil", "Ceil", single<Function::Ceil>},
    {"ClipByValue", "ReLU6", clip},
    {"Cos", "Cos", single<Function::Cos>},
    {"Dequantize", "Dequantize", dequantize},
    {"Div", "Eltwise", elementwise<divide, 2>},
    {"Elu", "ELU", elu},
    {"Equal", "Compare", single<Function::Equal>},
    {"Erf", "Erf", single<Function::Erf>},
    {"Erfc", "Erf", elementwise<erfc, 1>},
    {"Exp", "Exp", single<Function::Exp>},
    {"Expm1", "Exp", elementwise<expMinusOne, 1>},
    {"Floor", "Floor", single<Function::Floor>},
    {"FloorDiv", "Eltwise", elementwise<floorDivide, 2>},
    {"FloorMod", "Eltwise", elementwise<floorMod, 2>},
    {"Greater", "Compare", swapped<Function::Less>},
    {"GreaterEqual", "Compare", swapped<Function::LessOrEqual>},
    {"Inv", "Reciprocal", single<Function::Reciprocal>},
    {"L2Normalize", "Normalize", l2Normalize},
    {"LeakyRelu", "ReLU", leakyRelu},
    {"Less", "Compare", single<Function::Less>},
    {"LessEqual", "Compare", single<Function::LessOrEqual>},
    {"Log", "Log", single<Function::Log>},
    {"Log1p", "Log", elementwise<logOfOnePlus, 1>},
    {"LogicalAnd", "Eltwise", single<Function::And>},
    {"LogicalNot", "Not", elementwise<logicalNot, 1>},
    {"LogicalOr", "Eltwise", single<Function::Or>},
    {"LogSoftmax", "Softmax", softmax<true>},
    {"MatMul", "InnerProduct", matMul},
    {"Max", "Reduce", reduce<Kind::Max>},
    {"Maximum", "Eltwise", single<Function::Max>},
    {"Mean", "Pooling", reduce<Kind::Mean>},
    {"Min", "Reduce", reduce<Kind::Min>},
    {"Minimum", "Eltwise", single<Function::Min>},
    {"Mul", "Scale", single<Function::Mul>},
    {"Neg", "Power", single<Function::Neg>},
    {"NotEqual", "Compare", elementwise<notEqual, 2>},
    {"Pow", "Power", single<Function::Pow>},
    {"Prod", "Reduce", reduce<Kind::Product>},
    {"RealDiv", "Eltwise", elementwise<divide, 2>},
    {"Reciprocal", "Reciprocal", single<Function::Reciprocal>},
    {"Relu", "ReLU", single<Function::Relu>},
    {"Relu6", "ReLU6", relu6},
    {"Round", "Round", single<Function::Round>},
    {"Rsqrt", "Power", elementwise<rsqrt, 1>},
    {"Select", "Where", select},
    {"SelectV2", "Where", single<Function::Where>},
    {"Selu", "Selu", elementwise<selu, 1>},
    {"Sigmoid", "Sigmoid", single<Function::Sigmoid>},
    {"Sign", "Sign", single<Function::Sign>},
    {"Sin", "Sin", single<Function::Sin>},
    {"Softmax", "Softmax", softmax<false>},
    {"Softplus", "Softplus", single<Function::Softplus>},
    {"Softsign", "Softsign", elementwise<softsign, 1>},
    {"Sqrt", "Sqrt", single<Function::Sqrt>},
    {"Square", "Power", elementwise<square, 1>},
    {"SquaredDifference", "Eltwise", elementwise<squaredDifference, 2>},
    {"Sub", "Eltwise", single<Function::Sub>},
    {"Sum", "Pooling", reduce<Kind::Sum>},
    {"Tanh", "TanH", single<Function::Tanh>},
};

}  // namespace

ValueId withPairsSwapped(const Call& call, ValueId value, int64_t axis) {
  if (!call.attributes.flag(kSwapsPairs)) return value;
  const Shape shape = call.build.shape(value);
  const int64_t outputs = shape[normalizeAxis(axis, rankOf(shape))];
  require(call.build.constantOf(value).count() > 0 && outputs % 2 == 0, kSwapsPairs,
          " needs constant weights for an even number of outputs, found ", shape);
  Ints partners(outputs);
  for (int64_t i = 0; i < outputs; ++i) partners[i] = i ^ 1;
  return call.build.add(ops::Gather{axis}, {value, call.build.ints(partners)});
}

std::span<const OpKind> mathOps() { return kMathOps; }

}  // namespace saker::tensorflow
