// Gives one scale to each group of values that can stay in 8 bits together.
#include <algorithm>
#include <numeric>

#include "int8/int8_passes.hpp"

namespace saker::int8 {
namespace {

class ScaleGroups {
 public:
  ScaleGroups(const Graph& graph, const Compilation& compilation, const ChosenLayers& chosen)
      : graph_(graph),
        chosen_(chosen),
        readAsFloat_(graph.values.size()),
        comesNarrow_(graph.values.size()),
        leader_(graph.values.size()),
        groups_(graph.values.size()) {
    for (const Node& node : graph.nodes) picked_.push_back(pickedInputs(graph, node, compilation));
    std::iota(leader_.begin(), leader_.end(), 0);
    findFloatReaders();
    for (size_t index = 0; index < graph.nodes.size(); ++index) join(index);
    for (const auto& [index, layer] : chosen) {
      const ValueId data = graph.nodes[index].inputs[ops::kData];
      if (layer.dataRange) {
        widen(data, *layer.dataRange);
        prefer(data, preferredForm(layer));
        comesNarrow_[data] = !readAsFloat_[data];
      }
    }
    for (const auto& [index, layer] : chosen) {
      if (!readsNarrowResidual(layer)) continue;
      widen(layer.layer.residual, *layer.residualRange);
      // Only before the activation can the bias take a zero point off.
      Group& group = groups_[leaderOf(layer.layer.residual)];
      if (group.form && group.form->zeroPoint != 0 && layer.layer.op.residualAfterActivation)
        group.form.reset();
    }
  }

  Quantization scaleOf(ValueId value, bool inFloat8 = false) {
    const Group& group = groups_[leaderOf(value)];
    if (inFloat8) return group.range.inFloat8();
    const bool holdsAll = group.form && rangeOf(*group.form).fields() == group.range.fields();
    return holdsAll ? *group.form : group.range.symmetric();
  }

  // A residual is never worth a step of its own to quantise it.
  bool readsNarrowResidual(const ChosenLayer& layer) const {
    return layer.residualRange && comesNarrow_[layer.layer.residual];
  }

 private:
  struct Group {
    ValueRange range;
    bool isRead = false;
    std::optional<Quantization> form;  // that all its readers prefer
  };

  // A window that pads with a zero point would cost a step.
  static std::optional<Quantization> preferredForm(const ChosenLayer& chosen) {
    const LinearLayer& layer = chosen.layer;
    const WindowGeometry window = layer.op.geometry(layer.data, layer.weights);
    const Ints none(window.kernel.size(), 0);
    const bool isFree =
        chosen.data.zeroPoint == 0 || (window.padsBegin == none && window.padsEnd == none);
    return chosen.prefersData && isFree ? std::optional(chosen.data) : std::nullopt;
  }

  void prefer(ValueId value, const std::optional<Quantization>& form) {
    Group& group = groups_[leaderOf(value)];
    group.form = !group.isRead || group.form == form ? form : std::nullopt;
    group.isRead = true;
  }

  bool takesEightBits(size_t index, size_t input) const {
    const Node& node = graph_.nodes[index];
    const auto found = chosen_.find(index);
    if (found == chosen_.end()) return input < picked_[index] && !readAsFloat_[node.outputs[0]];
    const ChosenLayer& layer = found->second;
    return input == ops::kData ? layer.dataRange.has_value() : layer.residualRange.has_value();
  }

  void findFloatReaders() {
    for (const GraphPort& output : graph_.outputs) readAsFloat_[output.value] = true;
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      const Values& inputs = graph_.nodes[index].inputs;
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i] != kNoValue && !takesEightBits(index, i)) readAsFloat_[inputs[i]] = true;
      }
    }
  }

  void join(size_t index) {
    const Node& node = graph_.nodes[index];
    if (node.outputs.size() != 1 || readAsFloat_[node.outputs[0]]) return;
    const ValueId output = node.outputs[0];
    comesNarrow_[output] = chosen_.contains(index) || node.op.is<ops::Elementwise>();
    for (const ValueId input : std::span(node.inputs).first(picked_[index])) {
      if (readAsFloat_[input]) continue;
      leader_[leaderOf(input)] = leaderOf(output);
      if (comesNarrow_[input]) comesNarrow_[output] = true;
    }
  }

  ValueId leaderOf(ValueId value) {
    while (leader_[value] != value) value = leader_[value] = leader_[leader_[value]];
    return value;
  }

  void widen(ValueId value, const ValueRange& range) {
    ValueRange& shared = groups_[leaderOf(value)].range;
    shared = shared.joined(range);
  }

  const Graph& graph_;
  const ChosenLayers& chosen_;
  std::vector<size_t> picked_;  // by node; the others are by value
  std::vector<bool> readAsFloat_;
  std::vector<bool> comesNarrow_;  // it will be there in 8 bits at no further cost
  Values leader_;
  std::vector<Group> groups_;  // of the leaders
};

}  // namespace

void chooseScales(const Graph& graph, const Compilation& compilation, ChosenLayers& chosen) {
  ScaleGroups groups(graph, compilation, chosen);
  for (auto& [index, layer] : chosen) {
    if (layer.dataRange)
      layer.data = groups.scaleOf(graph.nodes[index].inputs[ops::kData], layer.data.isFloat8);
    if (groups.readsNarrowResidual(layer)) layer.residual = groups.scaleOf(layer.layer.residual);
  }
}

}  // namespace saker::int8
