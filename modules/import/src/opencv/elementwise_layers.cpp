// cv::dnn's activations, arithmetic and reductions.
#include <algorithm>

#include "graph/ops/cumulative.hpp"
#include "graph/ops/selection.hpp"
#include "opencv/layer_types.hpp"

namespace saker::opencv {
namespace {

using Formula = ValueId (*)(const Layer& layer, ValueId x);

// An activation has an output for each input.
template <Formula kFormula>
Values forEachInput(const Layer& layer) {
  Values outputs;
  for (const ValueId input : layer.inputs) outputs.push_back(kFormula(layer, input));
  return outputs;
}

template <Function kFunction>
ValueId plainFunction(const Layer& layer, ValueId x) {
  return layer.build.apply(kFunction, {x});
}

template <Function kFunction>
constexpr auto kActivation = forEachInput<plainFunction<kFunction>>;

ValueId caffeFormula(const Layer& layer, ValueId x) {
  Layer single = layer;
  single.inputs = {x};
  return sameAsInCaffe(single)[0];
}

ValueId channelsPRelu(const Layer& layer, ValueId x) {
  return layer.build.withChannels(Function::PRelu, x, layer.blobVector(0));
}

ValueId unchanged(const Layer& /*layer*/, ValueId x) { return x; }

ValueId limited(const Layer& layer, ValueId x) {
  return layer.build.apply(Function::Clip, {x}, layer.settings.number("min_value", 0),
                           layer.settings.number("max_value", 6));
}

ValueId hardSigmoid(const Layer& layer, ValueId x) {
  return layer.build.apply(Function::HardSigmoid, {x}, layer.settings.number("alpha", 0.2F),
                           layer.settings.number("beta", 0.5F));
}

ValueId celu(const Layer& layer, ValueId x) {
  const float alpha = layer.settings.number("alpha", 1);
  require(alpha != 0, "expected an alpha other than 0");
  ImportBuilder& build = layer.build;
  const ValueId curve = build.apply(Function::Exp, {build.scaled(x, 1.0 / alpha)});
  const ValueId negative = build.scaled(build.withNumber(Function::Sub, curve, 1), alpha);
  return build.apply(Function::Where, {build.withNumber(Function::Less, x, 0), negative, x});
}

ValueId selu(const Layer& layer, ValueId x) {
  const ValueId elu =
      layer.build.apply(Function::Elu, {x}, layer.settings.number("alpha", 1.67326319F));
  return layer.build.scaled(elu, layer.settings.number("gamma", 1.05070102F));
}

ValueId thresholdedRelu(const Layer& layer, ValueId x) {
  ImportBuilder& build = layer.build;
  const ValueId isCut =
      build.withNumber(Function::LessOrEqual, x, layer.settings.number("alpha", 1));
  return build.apply(Function::Where, {isCut, build.scalar(DType::Float32, 0), x});
}

ValueId softsign(const Layer& layer, ValueId x) {
  ImportBuilder& build = layer.build;
  return build.apply(Function::Div,
                     {x, build.withNumber(Function::Add, build.apply(Function::Abs, {x}), 1)});
}

ValueId shrink(const Layer& layer, ValueId x) {
  ImportBuilder& build = layer.build;
  const ValueId bias =
      build.scaled(build.apply(Function::Sign, {x}), layer.settings.number("bias", 0));
  const ValueId isSmall = build.withNumber(Function::LessOrEqual, build.apply(Function::Abs, {x}),
                                           layer.settings.number("lambd", 0.5F));
  return build.apply(Function::Where, {isSmall, build.scalar(DType::Float32, 0),
                                       build.apply(Function::Sub, {x, bias})});
}

ValueId logicalNot(const Layer& layer, ValueId x) {
  ImportBuilder& build = layer.build;
  return build.apply(Function::Floor,
                     {build.apply(Function::Sub, {build.scalar(DType::Float32, 1), x})});
}

// With NumPy's broadcasting. Truth is 1 or 0.
Values combineInputs(const Layer& layer) {
  struct Operation {
    std::string_view name;
    Function function;
    bool swapped = false;
  };
  constexpr Operation kOperations[] = {
      {"SUM", Function::Add},
      {"ADD", Function::Add},
      {"MEAN", Function::Add},
      {"SUB", Function::Sub},
      {"PROD", Function::Mul},
      {"MUL", Function::Mul},
      {"DIV", Function::Div},
      {"POW", Function::Pow},
      {"FMOD", Function::Fmod},
      {"MAX", Function::Max},
      {"MIN", Function::Min},
      {"EQUAL", Function::Equal},
      {"LESS", Function::Less},
      {"LESSOREQUAL", Function::LessOrEqual},
      {"GREATER", Function::Less, true},
      {"GREATEROREQUAL", Function::LessOrEqual, true},
  };
  ImportBuilder& build = layer.build;
  const std::string name = upperCaseWord(layer, "operation", "SUM");
  if (name == "WHERE") {
    return {build.apply(Function::Where,
                        {build.cast(layer.input(0), DType::Bool), layer.input(1), layer.input(2)})};
  }
  const auto* operation = std::ranges::find(kOperations, name, &Operation::name);
  require(operation != std::end(kOperations), "the operation '",
          layer.settings.word("operation", ""), "' is unsupported");
  std::vector<float> factors = layer.settings.numbers("coeff");
  require(factors.empty() || (name == "SUM" && factors.size() == layer.inputs.size()),
          "expected a coeff for each of the ", layer.inputs.size(), " inputs of a sum, found ",
          factors.size(), " for ", name);
  factors.resize(layer.inputs.size(), 1);
  ValueId result = build.scaled(layer.input(), factors[0]);
  for (size_t i = 1; i < factors.size(); ++i) {
    Values operands{result, build.scaled(layer.input(i), factors[i])};
    if (operation->swapped) std::swap(operands[0], operands[1]);
    result = build.cast(build.apply(operation->function, operands), DType::Float32);
  }
  return {name == "MEAN" ? build.scaled(result, 1.0 / static_cast<double>(factors.size()))
                         : result};
}

// A matrix [N,C] beside images counts as a value for each channel.
Values eltwiseLayer(const Layer& given) {
  require(upperCaseWord(given, "output_channels_mode", "SAME") == "SAME",
          "only the output_channels_mode 'same' is supported");
  require(given.inputs.size() >= 2, "expected at least 2 inputs, found ", given.inputs.size());
  Layer layer = given;
  int rank = 0;
  for (const ValueId input : layer.inputs) rank = std::max(rank, layer.build.rank(input));
  for (ValueId& input : layer.inputs) {
    input = layer.build.unsqueeze(input, axisRange(layer.build.rank(input), rank));
  }
  return combineInputs(layer);
}

Values softmaxLayer(const Layer& layer) {
  const ops::Softmax op{layer.axis(-1), layer.settings.flag("log_softmax")};
  return {layer.build.add(op, {layer.input()})};
}

Values reduceLayer(const Layer& layer) {
  using ReduceKind = ops::Reduce::Kind;
  ImportBuilder& build = layer.build;
  Ints axes = layer.settings.integers("axes");
  const bool keepDims = layer.settings.flag("keepdims", true);
  const std::string name = upperCaseWord(layer, "reduce");
  if (layer.settings.flag("noop_with_empty_axes") && axes.empty()) return {layer.input()};
  if (axes.empty()) axes = axisRange(0, build.rank(layer.input()));
  const auto over = [&](ReduceKind kind, ValueId value) {
    return build.add(ops::Reduce{kind, keepDims}, {value, build.ints(axes)});
  };
  const auto sum = [&](ValueId value) { return over(ReduceKind::Sum, value); };
  const ValueId x = layer.input();
  if (name == "MAX") return {over(ReduceKind::Max, x)};
  if (name == "MIN") return {over(ReduceKind::Min, x)};
  if (name == "MEAN") return {over(ReduceKind::Mean, x)};
  if (name == "PROD") return {over(ReduceKind::Product, x)};
  if (name == "SUM") return {sum(x)};
  if (name == "L1") return {sum(build.apply(Function::Abs, {x}))};
  if (name == "L2") return {build.apply(Function::Sqrt, {sum(build.apply(Function::Mul, {x, x}))})};
  if (name == "SUM_SQUARE") return {sum(build.apply(Function::Mul, {x, x}))};
  if (name == "LOG_SUM") return {build.apply(Function::Log, {sum(x)})};
  require(name == "LOG_SUM_EXP", "the reduction '", name, "' is unknown");
  return {build.apply(Function::Log, {sum(build.apply(Function::Exp, {x}))})};
}

Values indexOfBest(const Layer& layer) {
  const std::string name = upperCaseWord(layer, "op");
  require(name == "MAX" || name == "MIN", "expected the op max or min, found ", name);
  const ops::ArgReduce op{layer.axis(0), name == "MAX", layer.settings.flag("keepdims", true),
                          layer.settings.flag("select_last_index")};
  return {layer.build.cast(layer.build.add(op, {layer.input()}), DType::Float32)};
}

Values runningSum(const Layer& layer) {
  const ops::Cumulative op{.exclusive = layer.settings.flag("exclusive"),
                           .reverse = layer.settings.flag("reverse")};
  return {layer.build.add(op, {layer.input(), layer.build.ints({layer.axis(0)})})};
}

constexpr LayerKind kElementwiseLayers[] = {
    {"AbsVal", kActivation<Function::Abs>},
    {"Acos", kActivation<Function::Acos>},
    {"Acosh", kActivation<Function::Acosh>},
    {"Arg", indexOfBest},
    {"Asin", kActivation<Function::Asin>},
    {"Asinh", kActivation<Function::Asinh>},
    {"Atan", kActivation<Function::Atan>},
    {"Atanh", kActivation<Function::Atanh>},
    {"BNLL", kActivation<Function::Softplus>},
    {"Ceil", kActivation<Function::Ceil>},
    {"Celu", forEachInput<celu>},
    {"ChannelsPReLU", forEachInput<channelsPRelu>},
    {"Cos", kActivation<Function::Cos>},
    {"Cosh", kActivation<Function::Cosh>},
    {"CumSum", runningSum},
    {"Dropout", forEachInput<caffeFormula>},
    {"ELU", forEachInput<caffeFormula>},
    {"Eltwise", eltwiseLayer},
    {"Erf", kActivation<Function::Erf>},
    {"Exp", forEachInput<caffeFormula>},
    {"Floor", kActivation<Function::Floor>},
    {"Gelu", kActivation<Function::Gelu>},
    {"GeluApproximation", kActivation<Function::GeluTanh>},
    {"HardSigmoid", forEachInput<hardSigmoid>},
    {"HardSwish", kActivation<Function::HardSwish>},
    {"Identity", forEachInput<unchanged>},
    {"Log", kActivation<Function::Log>},
    {"Mish", kActivation<Function::Mish>},
    {"NaryEltwise", combineInputs},
    {"Not", forEachInput<logicalNot>},
    {"Power", forEachInput<caffeFormula>},
    {"PReLU", forEachInput<channelsPRelu>},
    {"Reciprocal", kActivation<Function::Reciprocal>},
    {"Reduce", reduceLayer},
    {"ReLU", forEachInput<caffeFormula>},
    {"ReLU6", forEachInput<limited>},
    {"Round", kActivation<Function::Round>},
    {"Selu", forEachInput<selu>},
    {"Shrink", forEachInput<shrink>},
    {"Sigmoid", kActivation<Function::Sigmoid>},
    {"Sign", kActivation<Function::Sign>},
    {"Silence", forEachInput<unchanged>},
    {"Sin", kActivation<Function::Sin>},
    {"Sinh", kActivation<Function::Sinh>},
    {"Softmax", softmaxLayer},
    {"SoftMax", softmaxLayer},
    {"Softplus", kActivation<Function::Softplus>},
    {"Softsign", forEachInput<softsign>},
    {"Sqrt", kActivation<Function::Sqrt>},
    {"Swish", kActivation<Function::Silu>},
    {"Tan", kActivation<Function::Tan>},
    {"TanH", kActivation<Function::Tanh>},
    {"ThresholdedRelu", forEachInput<thresholdedRelu>},
};

}  // namespace

LayerKinds elementwiseLayers() { return kElementwiseLayers; }

}  // namespace saker::opencv
