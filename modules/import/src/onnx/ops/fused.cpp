// Converters of what ONNX Runtime's optimisers fuse. Each goes back to its parts, for the compiler
// to fuse in its own way.
#include <cfloat>

#include "graph/ops/group_norm.hpp"
#include "onnx/ops/expansions.hpp"
#include "onnx/ops/window.hpp"

namespace saker::onnx {
namespace {

Value withOptional(const Value& x, const Value& addend) { return addend ? x + addend : x; }

// A parameter that the node leaves out has the default of the op that it stands for.
Value activated(const Call& node, const Value& x, std::optional<double> a,
                std::optional<double> b) {
  const std::string name = node.word("activation");
  if (name.empty()) return x;
  if (name == "Softsign") return x / (compute(Function::Abs, x) + 1);
  if (name == "ThresholdedRelu") return where(less(a.value_or(1), x), x, 0);
  if (name == "ScaledTanh") return compute(Function::Tanh, x * b.value_or(1)) * a.value_or(1);
  if (name == "ParametricSoftplus") {
    return compute(Function::Softplus, x * b.value_or(1)) * a.value_or(1);
  }
  if (name == "Selu") {
    return compute(Function::Elu, x, a.value_or(1.67326319)) *
           node.number("activation_gamma", 1.05070102F);
  }
  struct Plain {
    Function function;
    double a = 0;
    double b = 0;
  };
  const auto plain =
      node.choice<Plain>("activation", {{"Relu", {Function::Relu}},
                                        {"Clip", {Function::Clip, -FLT_MAX, FLT_MAX}},
                                        {"Elu", {Function::Elu, 1}},
                                        {"HardSigmoid", {Function::HardSigmoid, 0.2, 0.5}},
                                        {"HardSwish", {Function::HardSwish}},
                                        {"LeakyRelu", {Function::LeakyRelu, 0.01}},
                                        {"Sigmoid", {Function::Sigmoid}},
                                        {"Softplus", {Function::Softplus}},
                                        {"Tanh", {Function::Tanh}}});
  if (plain.a == 0) return compute(plain.function, x);
  return compute(plain.function, x, a.value_or(plain.a), b.value_or(plain.b));
}

Value activatedAfterConv(const Call& node, const Value& x) {
  const std::vector<double> listed = node.numbers("activation_params");
  const auto entry = [&](size_t i) {
    return i < listed.size() ? std::optional(listed[i]) : std::nullopt;
  };
  return activated(node, withOptional(x, node.optional(3)), entry(0), entry(1));
}

Results fusedConv(const Call& node) {
  return activatedAfterConv(
      node, emit(convolutionOf(node), {node.input(0), node.input(1), node.optional(2)}));
}

// The weights have their channels last too.
Results channelsLastConv(const Call& node) {
  const int rank = node.rank(1);
  const Value y =
      emit(convolutionOf(node), {node.input(0).transpose(toChannelsFirst(rank)),
                                 node.input(1).transpose(toChannelsFirst(rank)), node.optional(2)});
  return activatedAfterConv(node, y.transpose(toChannelsLast(rank)));
}

Results channelsLastMaxPool(const Call& node) {
  const ops::Pool pool = poolOf(node, ops::Pool::Kind::Max);
  const int rank = rankOf(pool.kernel) + 2;
  return emit(pool, {node.input(0).transpose(toChannelsFirst(rank))})
      .transpose(toChannelsLast(rank));
}

Results fusedGemm(const Call& node) {
  const auto given = [&](std::string_view name) {
    return node.has(name) ? std::optional<double>(node.number(name, 0)) : std::nullopt;
  };
  return activated(node, generalProduct(node), given("activation_alpha"), given("activation_beta"));
}

Results fusedMatMul(const Call& node) {
  const auto operand = [&](size_t index, std::string_view turned, std::string_view batchSecond) {
    Value x = node.input(index);
    if (node.flag(batchSecond)) x = x.transpose(movingAxis(node.rank(index), 0, -2));
    if (!node.flag(turned) || node.rank(index) == 1) return x;
    return x.transpose(movingAxis(node.rank(index), -1, -2));
  };
  const Value y = emit(ops::MatMul{},
                       {operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB")});
  const float alpha = node.number("alpha", 1);
  return alpha == 1 ? y : y * alpha;
}

template <Function function>
Results biasedActivation(const Call& node) {
  return compute(function, withOptional(node.input(0), node.optional(1)));
}

Results productWithGelu(const Call& node) {
  return compute(Function::GeluTanh,
                 emit(ops::MatMul{}, {node.input(0), node.input(1), node.optional(2)}));
}

Value swishOf(const Value& x, float alpha) {
  return alpha == 1 ? compute(Function::Silu, x) : x * compute(Function::Sigmoid, x * alpha);
}

Results quickGelu(const Call& node) { return swishOf(node.input(0), node.number("alpha", 1.702F)); }

Results scaledSilu(const Call& node) {
  const Value x = node.input(0);
  const Operand scale =
      node.optional(1) ? Operand(node.input(1).cast(x.type())) : node.number("alpha", 1);
  return compute(Function::Silu, x * scale);
}

std::pair<Value, Value> halvesOf(const Value& x) {
  const Value middle = x.size(-1) / 2;
  return {x.slice(-1, 0, middle), x.slice(-1, middle, kToEnd)};
}

Results biasSplitGelu(const Call& node) {
  const auto [linear, gate] = halvesOf(node.input(0) + node.input(1));
  return linear * compute(Function::Gelu, gate);
}

Results gatedSwish(const Call& node) {
  auto [gate, linear] =
      node.optional(1) ? std::pair(node.input(0), node.input(1)) : halvesOf(node.input(0));
  if (const float limit = node.number("limit", 0); limit > 0) {
    gate = minimum(gate, limit);
    linear = compute(Function::Clip, linear, -limit, limit);
  }
  return swishOf(gate, node.number("activation_alpha", 1)) *
         (linear + node.number("activation_beta", 0));
}

Results biasAdd(const Call& node) { return node.input(0) + node.input(1) + node.input(2); }

// The last output is the sum that was normalised.
template <bool subtractsMean>
Results skipLayerNorm(const Call& node) {
  const Value sum =
      withOptional(node.input(0), node.optional(subtractsMean ? 4 : 3)) + node.input(1);
  const Value y = emit(ops::LayerNorm{-1, node.number("epsilon", 1e-12F), subtractsMean},
                       {sum, node.input(2), subtractsMean ? node.optional(3) : Value()});
  return {y, {}, {}, sum};
}

Value groupNormOf(const Call& node, const Value& x) {
  const bool channelsLast = node.flag("channels_last", true);
  Value y =
      emit(ops::GroupNorm{node.positive("groups"), node.number("epsilon", 1e-5F)},
           {channelsLast ? x.transpose(toChannelsFirst(4)) : x, node.input(1), node.input(2)});
  if (node.flag("activation")) y = compute(Function::Silu, y);
  return channelsLast ? y.transpose(toChannelsLast(4)) : y;
}

Results groupNormWithSilu(const Call& node) { return groupNormOf(node, node.input(0)); }

// A skip of [N,C] is the same for every pixel.
Results skipGroupNorm(const Call& node) {
  require(node.flag("channels_last", true), "only channels_last is supported");
  const Value skip = node.rank(3) == 2 ? node.input(3).unsqueeze({1, 2}) : node.input(3);
  const Value sum = withOptional(node.input(0), node.optional(4)) + skip;
  return {groupNormOf(node, sum), sum};
}

// Between a provider's memory and the host's.
Results memoryCopy(const Call& node) { return node.input(0); }

constexpr std::string_view kWithoutStatistics = "No outputs of the mean and the deviation.";

constexpr OpRow kFusedRows[] = {
    {"MemcpyFromHost", 1, memoryCopy},
    {"MemcpyToHost", 1, memoryCopy},
    {"com.microsoft.BiasAdd", 1, biasAdd},
    {"com.microsoft.BiasGelu", 1, biasedActivation<Function::Gelu>},
    {"com.microsoft.BiasSplitGelu", 1, biasSplitGelu},
    {"com.microsoft.FastGelu", 1, biasedActivation<Function::GeluTanh>},
    {"com.microsoft.FusedConv", 1, fusedConv},
    {"com.microsoft.FusedGemm", 1, fusedGemm},
    {"com.microsoft.FusedMatMul", 1, fusedMatMul},
    {"com.microsoft.Gelu", 1, biasedActivation<Function::Gelu>},
    {"com.microsoft.GemmFastGelu", 1, productWithGelu},
    {"com.microsoft.GroupNorm", 1, groupNormWithSilu},
    {"com.microsoft.NhwcConv", 1, channelsLastConv},
    {"com.microsoft.NhwcMaxPool", 1, channelsLastMaxPool},
    {"com.microsoft.QuickGelu", 1, quickGelu},
    {"com.microsoft.ScaledSiLU", 1, scaledSilu},
    {"com.microsoft.SkipGroupNorm", 1, skipGroupNorm},
    {"com.microsoft.SkipLayerNormalization", 1, skipLayerNorm<true>, kWithoutStatistics},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skipLayerNorm<false>, kWithoutStatistics},
    {"com.microsoft.SwiGLU", 1, gatedSwish},
    {"com.microsoft.TransposeMatMul", 1, fusedMatMul},
};

}  // namespace

OpRows fusedOps() { return kFusedRows; }

}  // namespace saker::onnx
