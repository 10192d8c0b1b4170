// Weighs the products of a layer against what it moves.
#include "int8/large_layers.hpp"

#include "rules/int8_gain.hpp"

namespace saker::int8 {
namespace {

// Multiplications that a layer must have.
struct Threshold {
  int64_t perElement;  // of its data
  double inAll;
};
constexpr Threshold kWithFreeData{384, 2e9};
constexpr Threshold kWithOwnStep{1024, 5e9};

}  // namespace

LargeLayers::LargeLayers(const Graph& graph, const Compilation& compilation)
    : graph_(graph),
      compilation_(compilation),
      pickers_(graph.values.size()),
      writesBytes_(graph.values.size()),
      readAsFloat_(graph.values.size()) {
  for (const GraphPort& output : graph.outputs) readAsFloat_[output.value] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->outputs.size() == 1) {
      const ValueId output = node->outputs[0];
      writesBytes_[output] = node->op.is<ops::Elementwise>() || canWriteBytes(*node);
      const bool picks = pickedInputs(graph, *node, compilation) == 1 &&
                         canPick(node->op, Quantization::float8(1));
      if (picks && !readAsFloat_[output]) pickers_[output] = &*node;
    }
    const bool takesBytes = (node->outputs.size() == 1 && pickers_[node->outputs[0]] != nullptr) ||
                            asLinearLayer(graph, *node);
    for (size_t i = takesBytes ? 1 : 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i] != kNoValue) readAsFloat_[node->inputs[i]] = true;
    }
  }
}

bool LargeLayers::comesFree(ValueId value) const {
  while (pickers_[value] != nullptr) value = pickers_[value]->inputs[0];
  return writesBytes_[value] && !readAsFloat_[value];
}

// The CPU stands in for a GPU at any batch size, so only a GPU asks for much work in all.
bool LargeLayers::gains(const Node& node, const LinearLayer& layer) const {
  const int64_t terms = elementCount(layer.weights) / layer.weights[0];
  const double work = static_cast<double>(elementCount(*graph_.info(node.outputs[0]).shape)) *
                      static_cast<double>(terms);
  const Threshold& least = comesFree(node.inputs[ops::kData]) ? kWithFreeData : kWithOwnStep;
  return terms >= rules::kLargeLayerTerms &&
         work >= static_cast<double>(least.perElement) *
                     static_cast<double>(elementCount(layer.data)) &&
         (compilation_.gpu == nullptr || work >= least.inAll);
}

}  // namespace saker::int8
