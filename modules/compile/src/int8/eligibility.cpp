// Which nodes can work on 8-bit values.
#include "int8/eligibility.hpp"

#include <algorithm>

#include "compile/operand_rules.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"
#include "graph/ops/weight_rounding.hpp"
#include "rules/int8_gain.hpp"

namespace saker::int8 {
namespace {

bool hasElements(const TensorInfo& info) {
  return info.isStatic() && elementCount(*info.shape) > 0;
}

void takeEpilogue(LinearLayer& layer, const Graph& graph, const Node& node) {
  const std::optional<SimpleEpilogue> simple = asSimpleEpilogue(*ops::epilogueOf(node.op));
  layer.takesEpilogue = false;
  if (!simple) return;
  if (const std::optional<int> added = simple->addend()) {
    const ValueId residual = node.inputs[ops::epilogueOperand(*added)];
    if (graph.info(residual).shape != graph.info(node.outputs[0]).shape) return;
    layer.residual = residual;
  }
  layer.takesEpilogue = true;
  layer.op.activation = simple->activation;
  layer.op.residualAfterActivation = simple->addAfter.has_value();
}

bool deviceTakes(const Op& op, const std::vector<const TensorInfo*>& inputs, const Node& node,
                 const Compilation& compilation) {
  const Target& target =
      compilation.isForcedToCpu(node) ? compilation.cpu : compilation.mainTarget();
  return supportOf(target, op, inputs, compilation.precisionOf(node)).refusal.empty();
}

// The kernels' tiles are wide. Tensor cores keep fewer bits of these sums than FP32 promises, and
// lose more as they grow.
bool suitsFloat8(const LinearLayer& layer, const Compilation& compilation) {
  constexpr int64_t kMostTerms = 1 << 14;
  if (compilation.gpu != nullptr && compilation.options.precision == Precision::Fp32) return false;
  return layer.op.groups == 1 && layer.weights[0] > 32 && layer.weights[1] >= 16 &&
         elementCount(layer.weights) / layer.weights[0] <= kMostTerms &&
         compilation.options.gpuHasFp8();
}

bool onlyPicks(const Op& op) {
  if (const auto* pool = op.as<ops::Pool>()) return pool->kind == ops::Pool::Kind::Max;
  if (const auto* resize = op.as<ops::Resize>()) {
    return resize->mode == ops::Resize::Mode::Nearest &&
           resize->coordinates != ops::Resize::Coordinates::TfCropAndResize;
  }
  return op.is<ops::Concat>() || (isViewOp(op) && !op.is<ops::Expand>());
}

}  // namespace

std::optional<LinearLayer> asLinearLayer(const Graph& graph, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr && !node.op.is<ops::MatMul>()) return {};
  const TensorInfo& data = graph.info(node.inputs[ops::kData]);
  const TensorInfo& weights = graph.info(node.inputs[ops::kWeights]);
  const ValueId bias = node.input(ops::kBias);
  if (data.type != DType::Float32 || !hasElements(data) || !weights.constant ||
      !hasElements(graph.info(node.outputs[0])) ||
      (bias != kNoValue && !graph.info(bias).constant)) {
    return {};
  }
  LinearLayer layer{.data = *data.shape, .weights = ops::RoundWeights::asFilters(*weights.shape)};
  if (conv != nullptr) {
    layer.op = {conv->window, conv->groups};
  } else if (weights.constant.rank() == 2) {
    layer.op.isProduct = true;
    layer.data = {elementCount(layer.data) / layer.data.back(), layer.data.back(), 1, 1};
  } else {
    return {};
  }
  if (elementCount(layer.weights) / layer.weights[0] > kMostSummands) return {};
  takeEpilogue(layer, graph, node);
  return layer;
}

int64_t paddedChannelsFor(DType data, int64_t channels, const Compilation& compilation) {
  if (compilation.gpu == nullptr) return channels;
  if (isEightBit(data)) return rules::paddedInt8Channels(channels);
  return compilation.mainTarget().paddedChannels(channels,
                                                 floatPrecisionOf(compilation.options.precision));
}

bool isSupported(const LinearLayer& layer, DType data, const Node& node,
                 const Compilation& compilation) {
  if (layer.op.inFloat8 && !suitsFloat8(layer, compilation)) return false;
  TensorInfo input{data, layer.data, {}};
  Shape filters = layer.weights;
  if (layer.op.groups == 1) {
    filters[1] = input.shape->at(1) = paddedChannelsFor(data, filters[1], compilation);
  }
  // Targets look at types and shapes, and at whether a value is constant.
  const TensorInfo weights = TensorInfo::of(
      HostTensor(isEightBit(data) && !layer.op.inFloat8 ? DType::Int8 : data, filters));
  const TensorInfo perFilter = TensorInfo::of(HostTensor(DType::Float32, {filters[0]}));
  std::vector<const TensorInfo*> inputs{&input, &weights, &perFilter, &perFilter};
  const TensorInfo residual{DType::Float32, Op(layer.op).infer(inputs, 1)[0].shape, {}};
  if (layer.residual != kNoValue) inputs.push_back(&residual);
  return deviceTakes(layer.op, inputs, node, compilation);
}

size_t pickedInputs(const Graph& graph, const Node& node, const Compilation& compilation) {
  if (node.outputs.size() != 1 || !onlyPicks(node.op)) return 0;
  const size_t count = node.op.is<ops::Concat>() ? node.inputs.size() : 1;
  const TensorInfo& output = graph.info(node.outputs[0]);
  std::vector<const TensorInfo*> inputs = graph.infos(node.inputs);
  if (output.type != DType::Float32 || !hasElements(output) ||
      !std::all_of(inputs.begin(), inputs.begin() + static_cast<std::ptrdiff_t>(count),
                   [](const TensorInfo* input) { return input->isStatic(); })) {
    return 0;
  }
  const TensorInfo narrow{DType::Int8, inputs[0]->shape, {}};
  inputs[0] = &narrow;
  return deviceTakes(node.op, inputs, node, compilation) ? count : 0;
}

bool canPick(const Op& op, const Quantization& form) {
  return !form.isFloat8 || !op.is<ops::Pool>();
}

bool canWriteBytes(const Node& node) {
  return node.outputs.size() == 1 && (node.op.is<ops::LayerNorm>() || node.op.is<ops::Attention>());
}

bool isFloatStem(const LinearLayer& layer, const Compilation& compilation) {
  constexpr int64_t kMostChannels = 3;
  constexpr int64_t kMostWeights = 1 << 14;
  return compilation.gpu != nullptr && compilation.options.architecture == 90 &&
         compilation.options.fusion && !layer.op.isProduct && layer.op.groups == 1 &&
         layer.residual == kNoValue && layer.weights[1] <= kMostChannels &&
         elementCount(layer.weights) <= kMostWeights;
}

}  // namespace saker::int8
