// From ranges to scales, and what calibration needs of the compiler.
#include <algorithm>
#include <cmath>

#include "compile/passes.hpp"
#include "int8/int8_passes.hpp"

namespace saker {
namespace {

// Any scale serves a tensor that was all zeros.
float stepAcross(double extent, double steps) {
  const auto step = static_cast<float>(extent / steps);
  return std::isnormal(step) ? step : 1;
}

}  // namespace

ValueRange ValueRange::joined(const ValueRange& other) const {
  return {std::min(low, other.low), std::max(high, other.high)};
}

Quantization ValueRange::symmetric() const {
  if (low >= 0) return {DType::UInt8, stepAcross(high, 255)};
  return {DType::Int8, stepAcross(std::max(-low, high), 127)};
}

Quantization ValueRange::shifted() const {
  const float scale = stepAcross(static_cast<double>(high) - low, 255);
  const float zeroPoint = std::clamp(std::nearbyint(-128 - low / scale), -128.0F, 127.0F);
  return {DType::Int8, scale, static_cast<int32_t>(zeroPoint)};
}

// Floats lose nothing by room for larger values than calibration saw.
Quantization ValueRange::inFloat8() const {
  return Quantization::float8(stepAcross(std::max(-low, high), kMostFloat8 / 2));
}

ValueRange int8::rangeOf(const Quantization& form) {
  return {static_cast<float>(form.lowest() - form.zeroPoint) * form.scale,
          static_cast<float>(form.highest() - form.zeroPoint) * form.scale};
}

Quantization int8::centred(const Quantization& form) {
  if (std::abs(form.zeroPoint) != 128) return form;
  return {form.zeroPoint < 0 ? DType::UInt8 : DType::Int8, form.scale};
}

void pinLayer(CompileOptions& options, const Graph& graph, const std::string& name,
              std::optional<bool> toInt8) {
  Int8Scheme scheme = options.int8 ? *options.int8 : Int8Scheme();
  bool isLinear = false;
  for (const Node& node : graph.nodes) {
    if (node.layers.empty() || graph.layers.at(node.layers[0]).name != name) continue;
    isLinear = isLinear || node.op.is<ops::Conv>() || node.op.is<ops::MatMul>();
    scheme.pinned.erase(node.layers[0]);
    if (toInt8) scheme.pinned[node.layers[0]] = *toInt8;
  }
  require(isLinear || toInt8 != true, "cannot pin '", name,
          "' to INT8: it is no convolution or product");
  options.int8 = std::make_shared<const Int8Scheme>(std::move(scheme));
}

void checkInt8Scales(const Graph& graph, const CompileOptions& options) {
  if (!isQuantized(options.precision) || (options.int8 && options.int8->isCalibrated())) return;
  require(
      int8::hasConversions(graph), options.precision == Precision::Fp8 ? "FP8" : "INT8",
      " needs scales, and the model has none: calibrate it with sample inputs (saker's "
      "--calibrate DIR, Engine::calibrated or Net::calibrate), or open a calibrated engine file");
}

std::vector<std::string> unmetWishesOf(const Plan& plan, const CompileOptions& options,
                                       const Graph& graph) {
  if (!isQuantized(options.precision) || !options.int8) return {};
  std::map<LayerId, bool> hasEightBits;
  for (const Step& step : plan.steps) {
    for (const LayerId layer : step.layers) hasEightBits[layer] |= step.op.is<ops::QuantizedConv>();
  }
  const std::string_view precision = nameOf(options.precision);
  std::vector<std::string> unmet;
  for (const auto& [layer, isNarrow] : hasEightBits) {
    const auto pin = options.int8->pinned.find(layer);
    if (isNarrow || pin == options.int8->pinned.end() || !pin->second) continue;
    unmet.push_back(text("layer '", graph.layers.at(layer).name, "' is pinned to ", precision,
                         ", which has no kernel for it, and runs in float"));
  }
  if (std::ranges::none_of(plan.steps, &Op::is<ops::QuantizedConv>, &Step::op)) {
    unmet.push_back(text("no layer gains from ", precision,
                         " at these shapes or within the error budget, so all run in float"));
  }
  return unmet;
}

std::vector<Probe> prepareForCalibration(Graph& graph, Compilation& compilation) {
  for (const Pass& pass : passes()) {
    if (pass.prepare == int8::quantizeGraph) break;
    runPass(pass, graph, compilation);
  }
  std::vector<Probe> probes;
  for (const Node& node : graph.nodes) {
    const std::optional<int8::LinearLayer> layer = int8::asLinearLayer(graph, node);
    if (!layer || node.layers.empty()) continue;
    const ValueId data = node.inputs[ops::kData];
    const int channelAxis = layer->op.isProduct ? rankOf(*graph.info(data).shape) - 1 : 1;
    probes.push_back({{node.layers[0], false}, data, channelAxis});
    if (layer->residual != kNoValue) probes.push_back({{node.layers[0], true}, layer->residual});
  }
  return probes;
}

}  // namespace saker
