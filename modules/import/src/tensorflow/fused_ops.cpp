// The ops that optimize_for_inference and Grappler make of several, as those ops one after another.
#include <algorithm>

#include "graph/ops/group_norm.hpp"
#include "tensorflow/lowering.hpp"

namespace saker::tensorflow {
namespace {

// Another op, with the node's attributes, and with its attribute `from` under the name `to`.
Operand asOp(const Call& call, std::string_view op, Operands inputs, std::string_view from = {},
             const std::string& to = {}) {
  NodeDef node{call.node.name,
               std::string(op),
               std::vector(inputs.size(), Source{call.node.name}),
               {},
               call.attributes};
  if (!from.empty() && call.attributes.has(from))
    node.attributes.add(to, call.attributes.number(from));
  return findOpKind(op)->lower({call.build, node, node.attributes, std::move(inputs)}).at(0);
}

Operands padAndConvolve(const Call& call, Operand data, size_t paddings) {
  const Ints pads = call.constant(paddings).toInts();
  if (std::ranges::count(pads, 0) != std::ssize(pads)) {
    data = asOp(call, "MirrorPad", {data, call.input(paddings)});
  }
  return {asOp(call, "Conv2D", {data, call.input(paddings + 1)})};
}

Operands paddedConvolution(const Call& call) { return padAndConvolve(call, call.input(0), 1); }

Operands resizedConvolution(const Call& call) {
  const Operand resized = asOp(call, "ResizeBilinear", {call.input(0), call.input(1)},
                               "resize_align_corners", "align_corners");
  return padAndConvolve(call, resized, 2);
}

Operand activated(const Call& call, Operand x, const std::string& name) {
  constexpr std::pair<std::string_view, Function> kFunctions[] = {
      {"GeluApproximate", Function::GeluTanh},
      {"GeluExact", Function::Gelu},
      {"_FusedHardSwish", Function::HardSwish},
      {"_MklFusedMish", Function::Mish},
      {"_MklSwish", Function::Silu},
      {"Mish", Function::Mish},
  };
  for (const auto& [known, function] : kFunctions) {
    if (known == name) return {call.build.apply(function, {x.value}), x.moved};
  }
  const auto isNamed = [&](const OpKind& kind) { return kind.op == name; };
  require(std::ranges::any_of(mathOps(), isNamed), "the fused op ", name, " is unsupported");
  return asOp(call, name, {x}, "leakyrelu_alpha", "alpha");
}

// The ops in `fused_ops` take their further operands from the inputs, from `next` on.
Operands withFusedOps(const Call& call, Operand x, size_t next) {
  const auto withNext = [&](size_t count) {
    Operands operands{x};
    for (size_t i = 0; i < count; ++i) operands.push_back(call.input(next++));
    return operands;
  };
  for (const std::string& name : call.attributes.words("fused_ops")) {
    if (isOneOf(name, {"BiasAdd", "Add", "Mul"})) {
      x = asOp(call, name, withNext(1));
    } else if (name == "FusedBatchNorm") {
      x = asOp(call, name, withNext(4));
    } else {
      x = activated(call, x, name);
    }
  }
  require(next == call.inputs.size(), "expected ", next, " inputs, found ", call.inputs.size());
  return {x};
}

// The node's op is the product's, after a prefix.
Operands fusedProduct(const Call& call) {
  const std::string format = call.attributes.word("filter_format", "HWIO");
  require(format == "HWIO", "expected the filter_format HWIO, found ", format);
  constexpr std::string_view kPrefix = "Fused";
  const std::string op = call.node.op.substr(call.node.op.find(kPrefix) + kPrefix.size());
  return withFusedOps(call, asOp(call, op, {call.input(0), call.input(1)}), 2);
}

Operands fusedBatchNorm(const Call& call) {
  constexpr size_t kOwnInputs = 5;
  call.input(kOwnInputs - 1);
  Operand x = asOp(call, "FusedBatchNorm", {call.inputs.begin(), call.inputs.begin() + kOwnInputs});
  for (const Operand side : std::span(call.inputs).subspan(kOwnInputs))
    x = asOp(call, "Add", {x, side});
  const std::string activation = call.attributes.word("activation_mode", "Identity");
  return {activation == "Identity" ? x : activated(call, x, activation)};
}

Operands activation(const Call& call) { return {activated(call, call.input(0), call.node.op)}; }

Operands composition(const Call& call) {
  Operand x = call.input(0);
  for (const std::string& name : call.attributes.words("op_names")) x = activated(call, x, name);
  return {x};
}

Operands layerNorm(const Call& call) {
  const ops::LayerNorm op{-1, call.attributes.number("epsilon", 1e-3F)};
  return {call.build.fresh(call.build.add(op, {call.plain(0), call.plain(1), call.plain(2)}))};
}

Operands instanceNorm(const Call& call) {
  Translator& build = call.build;
  const int rank = build.rank(call.input(0).value);
  Ints axes = call.attributes.integers("reduction_axes");
  std::ranges::sort(axes);
  const bool isChannelsLast = axes == axisRange(1, rank - 1);
  require(isImageRank(rank) && (isChannelsLast || axes == axisRange(2, rank)),
          "expected the spatial axes as reduction_axes, found ", axes);
  const ValueId normed =
      build.add(ops::GroupNorm{0, call.attributes.number("epsilon", 1e-4F)},
                {isChannelsLast ? build.moved(call.input(0)) : call.plain(0),
                 build.reshape(call.plain(1), {-1}), build.reshape(call.plain(2), {-1})});
  return withFusedOps(call, {normed, isChannelsLast}, 3);
}

constexpr OpKind kFusedOps[] = {
    {"FusedPadConv2D", "Convolution", paddedConvolution},
    {"FusedResizeAndPadConv2D", "Convolution", resizedConvolution},
    {"_FusedBatchNormEx", "BatchNorm", fusedBatchNorm},
    {"_FusedConv2D", "Convolution", fusedProduct},
    {"_FusedConv3D", "Convolution", fusedProduct},
    {"_FusedDepthwiseConv2dNative", "Convolution", fusedProduct},
    {"_FusedMatMul", "InnerProduct", fusedProduct},
    {"_MklFusedBatchMatMulV2", "MatMul", fusedProduct},
    {"_MklFusedInstanceNorm", "InstanceNormalization", instanceNorm},
    {"_MklFusedMish", "Mish", activation},
    {"_MklLayerNorm", "LayerNormalization", layerNorm},
    {"_MklSwish", "Swish", activation},
    {"_UnaryOpsComposition", "Eltwise", composition},
};

}  // namespace

std::span<const OpKind> fusedOps() { return kFusedOps; }

}  // namespace saker::tensorflow
