// Decides which layers compute in INT8 or FP8.
#include <algorithm>

#include "graph/ops/weight_rounding.hpp"
#include "int8/int8_passes.hpp"
#include "int8/large_layers.hpp"
#include "rules/int8_gain.hpp"

namespace saker::int8 {
namespace {

class LayerChooser {
 public:
  LayerChooser(const Graph& graph, Compilation& compilation, std::map<size_t, Quantization> relaxed)
      : graph_(graph),
        compilation_(compilation),
        given_(graph.values.size()),
        relaxed_(std::move(relaxed)),
        modelRanges_(graph.values.size()) {
    for (size_t index = graph.nodes.size(); !relaxed_.empty() && index-- > 0;) noteReader(index);
    if (compilation.options.int8) scheme_ = *compilation.options.int8;
    if (inFloat8() || compilation.sparesSmallLayers) large_.emplace(graph, compilation);
    if (!isQuantized(compilation.options.precision)) scheme_ = {.pinned = scheme_.pinned};
    for (const Node& node : graph.nodes) {
      if (const auto* op = node.op.as<ops::Dequantize>()) given_[node.outputs[0]] = op->from;
    }
  }

  std::optional<ChosenLayer> choose(size_t index) {
    const Node& node = graph_.nodes[index];
    const std::optional<LinearLayer> layer = asLinearLayer(graph_, node);
    if (!layer) return {};
    ChosenLayer chosen{*layer};
    chosen.prefersData = relaxed_.contains(index);
    const std::optional<Quantization> given =
        chosen.prefersData ? relaxed_.at(index) : given_[node.inputs[ops::kData]];
    const std::optional<ValueRange> calibrated = rangeOf(node, false);
    if (!given && !calibrated) return {};
    chosen.data = given ? *given : inFloat8() ? calibrated->inFloat8() : calibrated->symmetric();
    chosen.layer.op.inFloat8 = chosen.data.isFloat8;
    if (!pinOf(node).value_or(gains(node, chosen.layer))) return {};
    if (!given) chosen.dataRange = calibrated;
    if (chosen.prefersData) chosen.dataRange = int8::rangeOf(chosen.data);
    if (!isSupported(chosen.layer, chosen.data.type, node, compilation_)) return {};

    chosen.weights = roundedWeights(node, chosen.layer);
    // Only calibration is leave to round a model's weights.
    const bool isLossless = chosen.weights->outputs[ops::RoundWeights::kLossless].toScalar() != 0;
    if (!isLossless && !calibrated) return {};
    compilation_.folded.push_back(chosen.weights);
    if (!chosen.data.isFloat8 && !compilation_.sparesSmallLayers) {
      if (layer->residual != kNoValue) chooseResidual(node, chosen);
    } else if (large_) {
      large_->noteChosen(node);
    }
    return chosen;
  }

 private:
  bool inFloat8() const { return compilation_.options.precision == Precision::Fp8; }

  void noteReader(size_t index) {
    const Node& node = graph_.nodes[index];
    if (relaxed_.contains(index)) {
      modelRanges_[node.inputs[ops::kData]] = int8::rangeOf(relaxed_.at(index));
      const std::optional<LinearLayer> layer = asLinearLayer(graph_, node);
      if (layer && isFaster(node, *layer)) wantedNarrow_.insert(node.inputs[ops::kData]);
    } else if (!node.outputs.empty() && wantedNarrow_.contains(node.outputs[0])) {
      const auto picked = std::span(node.inputs).first(pickedInputs(graph_, node, compilation_));
      wantedNarrow_.insert(picked.begin(), picked.end());
    }
  }

  std::optional<ValueRange> rangeOf(const Node& node, bool isResidual) const {
    if (node.layers.empty()) return {};
    // Where only large ones count, layers may have been folded into one, whose data is none of
    // theirs.
    const auto hasRange = [&](LayerId layer) { return scheme_.ranges.contains({layer}); };
    if (large_ && std::ranges::count_if(node.layers, hasRange) > 1) return {};
    const auto found = scheme_.ranges.find({node.layers[0], isResidual});
    return found != scheme_.ranges.end() ? std::optional(found->second) : std::nullopt;
  }

  // Of several layers in one node, one that is pinned to float has the last word.
  std::optional<bool> pinOf(const Node& node) const {
    std::optional<bool> toInt8;
    for (const LayerId layer : node.layers) {
      const auto pin = scheme_.pinned.find(layer);
      if (pin != scheme_.pinned.end()) toInt8 = toInt8.value_or(true) && pin->second;
    }
    return toInt8;
  }

  // With one row for each sample, the time goes to reading the weights, and halving that must
  // repay a step to quantise the row.
  bool isSmallHead(const Node& node, const LinearLayer& layer) const {
    constexpr int64_t kFewWeights = 1 << 23;
    const Shape& output = *graph_.info(node.outputs[0]).shape;
    const bool isOneRow =
        layer.op.isProduct ? output.size() <= 2 : elementCount(output, 2, rankOf(output)) == 1;
    return isOneRow && elementCount(layer.weights) < kFewWeights;
  }

  bool isFaster(const Node& node, const LinearLayer& layer) const {
    return !isSmallHead(node, layer) && rules::isFasterInInt8(layer.weights, layer.op.groups);
  }

  static bool hasFastKernel(const LinearLayer& layer) {
    return layer.op.groups == 1 || layer.weights == Shape{layer.op.groups, 1, 3, 3};
  }

  // Data that comes in 8 bits, or that another layer wants so, would need a step more to be read as
  // float.
  bool gains(const Node& node, const LinearLayer& layer) const {
    if (!node.layers.empty() && scheme_.keptFloat.contains(node.layers[0])) return false;
    const ValueId data = node.inputs[ops::kData];
    if (given_[data] && layer.op.groups == 1) return true;
    if (rangeOf(node, false) && isFloatStem(layer, compilation_)) return false;
    if (layer.op.inFloat8) return large_ && large_->gains(node, layer);
    // No layer that the CPU would leave in float, as its error has not been measured.
    if (compilation_.sparesSmallLayers)
      return isFaster(node, layer) && large_ && large_->gains(node, layer);
    return isFaster(node, layer) || (wantedNarrow_.contains(data) && hasFastKernel(layer));
  }

  std::shared_ptr<const ConstantFolder::Result> roundedWeights(const Node& node,
                                                               const LinearLayer& layer) const {
    const Op op = ops::RoundWeights{scheme_.perChannel, layer.op.inFloat8};
    const std::array weights{&graph_.info(node.inputs[ops::kWeights])};
    std::vector<HostTensor> inputs{weights[0]->constant};
    const auto means = scheme_.means.find(node.layers.empty() ? -1 : node.layers[0]);
    if (means != scheme_.means.end() && means->second.count() == layer.data[1]) {
      inputs.push_back(means->second);
    }
    return compilation_.folder.fold(op, std::move(inputs),
                                    op.infer(weights, ops::RoundWeights::kOutputs));
  }

  // A residual's zero point goes into the bias, which comes before the activation.
  void chooseResidual(const Node& node, ChosenLayer& chosen) const {
    const std::optional<Quantization>& given = given_[chosen.layer.residual];
    if (!given) {
      const std::optional<ValueRange>& ofModel = modelRanges_[chosen.layer.residual];
      chosen.residualRange = ofModel ? ofModel : rangeOf(node, true);
    } else if (!given->isFloat8 &&
               (given->zeroPoint == 0 || !chosen.layer.op.residualAfterActivation)) {
      chosen.residual = given;
    }
  }

  const Graph& graph_;
  Compilation& compilation_;
  Int8Scheme scheme_;
  std::vector<std::optional<Quantization>> given_;      // by value, for the outputs of Dequantize
  std::map<size_t, Quantization> relaxed_;              // see takeRoundings
  std::vector<std::optional<ValueRange>> modelRanges_;  // by value, for those nodes' data
  std::set<ValueId> wantedNarrow_;    // by those of them that gain, at least after picking
  std::optional<LargeLayers> large_;  // if only those of the calibrated layers count
};

}  // namespace

bool hasConversions(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op.is<ops::Quantize>() || node.op.is<ops::Dequantize>() || node.op.is<Rounding>();
  });
}

bool quantizeGraph(Graph& graph, Compilation& compilation) {
  if (!isQuantized(compilation.options.precision) && !hasConversions(graph)) return false;
  LayerChooser chooser(graph, compilation, takeRoundings(graph));
  ChosenLayers chosen;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    std::optional<ChosenLayer> layer = chooser.choose(index);
    if (layer) chosen.emplace(index, std::move(*layer));
  }
  chooseScales(graph, compilation, chosen);
  replaceLayers(graph, chosen);
  hoistQuantization(graph, compilation);
  return true;
}

}  // namespace saker::int8
