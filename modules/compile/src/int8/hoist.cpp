// Moves quantisation from the readers of a value to its writer. Every node gets an 8-bit twin where
// all that reads it wants one; the sweep that follows drops the float nodes that are then unread.
#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/builder.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"
#include "int8/int8_passes.hpp"

namespace saker::int8 {
namespace {

class Hoister : Builder {
 public:
  Hoister(Graph& graph, const Compilation& compilation)
      : Builder(graph),
        compilation_(compilation),
        nodes_(std::exchange(graph.nodes, {})),
        facts_(graph.values.size()) {
    for (const Node& node : nodes_) picked_.push_back(pickedInputs(graph, node, compilation));
  }

  void run() {
    gatherDemands();
    for (size_t index = 0; index < nodes_.size(); ++index) visit(nodes_[index], picked_[index]);
    for (GraphPort& output : graph().outputs) output.value = current(output.value);
  }

 private:
  struct Facts {
    bool isRead = false;
    std::optional<Quantization> demand;  // the one form that all its readers want
    bool writerQuantizes = false;        // at no cost
    std::vector<LayerId> layers;         // of its writer
    std::vector<std::pair<Quantization, ValueId>> forms;
    ValueId replacement = kNoValue;
  };

  void demand(ValueId value, const std::optional<Quantization>& form) {
    Facts& facts = facts_[value];
    facts.demand = !facts.isRead || facts.demand == form ? form : std::nullopt;
    facts.isRead = true;
  }

  void gatherDemands() {
    for (const GraphPort& output : graph().outputs) demand(output.value, {});
    for (size_t index = nodes_.size(); index-- > 0;) {
      const Node& node = nodes_[index];
      const auto* quantize = node.op.as<ops::Quantize>();
      if (picked_[index] > 0) {
        std::optional<Quantization>& wanted = facts_[node.outputs[0]].demand;
        if (wanted && !canPick(node.op, *wanted)) wanted.reset();
      }
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        std::optional<Quantization> form;
        if (quantize != nullptr) form = quantize->to;
        if (i < picked_[index]) form = facts_[node.outputs[0]].demand;
        if (node.inputs[i] != kNoValue) demand(node.inputs[i], form);
      }
    }
  }

  ValueId current(ValueId value) const {
    const bool isReplaced = value != kNoValue && facts_[value].replacement != kNoValue;
    return isReplaced ? facts_[value].replacement : value;
  }

  ValueId findForm(ValueId value, const Quantization& wanted) const {
    for (const auto& [form, narrow] : facts_[value].forms) {
      if (form == wanted) return narrow;
    }
    return kNoValue;
  }

  ValueId formOf(ValueId value, const Quantization& wanted, const Node& reader) {
    if (const ValueId found = findForm(value, wanted); found != kNoValue) return found;
    setLayers(facts_[value].writerQuantizes ? facts_[value].layers : reader.layers);
    return facts_[value].forms.emplace_back(wanted, add(ops::Quantize{wanted}, {value})).second;
  }

  void visit(Node node, size_t picked) {
    if (const auto* quantize = node.op.as<ops::Quantize>()) {
      facts_[node.outputs[0]].replacement = formOf(node.inputs[0], quantize->to, node);
      return;
    }
    for (ValueId& input : node.inputs) input = current(input);
    graph().nodes.push_back(node);
    if (node.outputs.size() != 1) return;
    Facts& facts = facts_[node.outputs[0]];
    facts.writerQuantizes =
        node.op.is<ops::Elementwise>() || (compilation_.gpu != nullptr && canWriteBytes(node));
    facts.layers = node.layers;
    if (const auto* dequantize = node.op.as<ops::Dequantize>()) {
      facts.forms.emplace_back(dequantize->from, node.inputs[0]);
    } else if (facts.demand) {
      const ValueId twin =
          picked > 0 ? pickingTwin(node, picked, *facts.demand) : linearTwin(node, *facts.demand);
      if (twin != kNoValue) facts.forms.emplace_back(*facts.demand, twin);
    }
  }

  // If no input comes in 8 bits for free, quantising the output is no more work, unless that grows.
  ValueId pickingTwin(const Node& node, size_t picked, const Quantization& form) {
    Values inputs = node.inputs;
    const std::span sources = std::span(inputs).first(picked);
    const auto isFree = [&](ValueId input) {
      const Facts& facts = facts_[input];
      return findForm(input, form) != kNoValue || (facts.writerQuantizes && facts.demand == form);
    };
    if (!node.op.is<ops::Resize>() && std::ranges::none_of(sources, isFree)) return kNoValue;
    for (ValueId& source : sources) source = formOf(source, form, node);
    setLayers(node.layers);
    return add(node.op, inputs);
  }

  ValueId linearTwin(const Node& node, const Quantization& form) {
    setLayers(node.layers);
    if (const auto* conv = node.op.as<ops::QuantizedConv>()) {
      if (conv->inFloat8 != form.isFloat8) return kNoValue;
      ops::QuantizedConv twin = *conv;
      twin.result = form;
      return add(twin, node.inputs);
    }
    if (form.isFloat8) return kNoValue;
    // On the CPU, a float convolution gains nothing from writing 8 bits itself.
    if (compilation_.gpu == nullptr || compilation_.isForcedToCpu(node)) return kNoValue;
    std::optional<LinearLayer> layer = asLinearLayer(graph(), node);
    if (!layer || layer->op.isProduct || !layer->takesEpilogue || isFloatStem(*layer, compilation_))
      return kNoValue;
    layer->op.result = form;
    if (!isSupported(*layer, DType::Float32, node, compilation_)) return kNoValue;
    const auto perFilter = [&](double number) {
      return add(ops::Expand{}, {scalar(DType::Float32, number), ints({layer->weights[0]})});
    };
    const ValueId bias = node.input(ops::kBias);
    return add(layer->op, {node.inputs[ops::kData], node.inputs[ops::kWeights],
                           bias != kNoValue ? bias : perFilter(0), perFilter(1), layer->residual});
  }

  const Compilation& compilation_;
  std::vector<Node> nodes_;
  std::vector<size_t> picked_;  // by node
  std::vector<Facts> facts_;    // by value, for those that were there before
};

}  // namespace

void hoistQuantization(Graph& graph, const Compilation& compilation) {
  Hoister(graph, compilation).run();
}

}  // namespace saker::int8
