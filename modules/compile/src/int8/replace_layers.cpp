// Writes a float convolution or product as a QuantizedConv.
#include <algorithm>
#include <utility>

#include "graph/builder.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"
#include "graph/ops/weight_rounding.hpp"
#include "int8/int8_passes.hpp"

namespace saker::int8 {
namespace {

// The constants are left as arithmetic for the folder, so that all of a model's plans share them.
class LayerWriter : Builder {
 public:
  LayerWriter(Graph& graph, const Node& node, const ChosenLayer& chosen)
      : Builder(graph), node_(node), chosen_(chosen), op_(chosen.layer.op) {
    setLayers(node.layers);
  }

  // The last node that it adds writes the old node's output.
  void write() {
    const LinearLayer& layer = chosen_.layer;
    const ValueId scales = times(part(ops::RoundWeights::kSteps), chosen_.data.scale);
    Values inputs{data(), part(ops::RoundWeights::kIntegers), bias(scales), scales};
    if (layer.residual != kNoValue) inputs.push_back(residual());
    ValueId result = add(op_, inputs);
    if (op_.isProduct) result = reshape(result, bareProductShape());
    if (!layer.takesEpilogue) {
      Values operands{result};
      operands.insert(operands.end(), node_.inputs.begin() + ops::epilogueOperand(1),
                      node_.inputs.end());
      add(ops::Elementwise{*ops::epilogueOf(node_.op)}, operands);
    }
    graph().nodes.back().outputs = node_.outputs;
  }

 private:
  ValueId part(size_t output) { return constant(chosen_.weights->outputs[output]); }
  ValueId times(ValueId value, double factor) {
    return apply(Function::Mul, {value, scalar(DType::Float32, factor)});
  }

  Shape bareProductShape() const {
    Shape sizes = shape(node_.inputs[ops::kData]);
    sizes.back() = chosen_.layer.weights[0];
    return sizes;
  }

  ValueId data() {
    const ValueId narrow = add(ops::Quantize{chosen_.data}, {node_.inputs[ops::kData]});
    if (op_.isProduct) return reshape(narrow, chosen_.layer.data);
    return chosen_.data.zeroPoint == 0 ? narrow : paddedWithZeroPoint(narrow);
  }

  // The window pads with the integer 0, which here is not the number 0.
  ValueId paddedWithZeroPoint(ValueId narrow) {
    const WindowGeometry geometry = op_.geometry(chosen_.layer.data, chosen_.layer.weights);
    Ints pads;
    for (const Ints* side : {&geometry.padsBegin, &geometry.padsEnd}) {
      pads.insert(pads.end(), 2, 0);
      pads.insert(pads.end(), side->begin(), side->end());
    }
    if (pads == Ints(pads.size(), 0)) return narrow;
    op_.window = {geometry.strides, geometry.dilations};
    return add(ops::Pad{}, {narrow, ints(pads), scalar(type(narrow), chosen_.data.zeroPoint)});
  }

  // It also takes off what the zero points add, and gives back what the weights lost.
  ValueId bias(ValueId scales) {
    const ValueId sums = apply(Function::Mul, {part(ops::RoundWeights::kSums), scales});
    ValueId bias = apply(Function::Sub,
                         {part(ops::RoundWeights::kLosses), times(sums, chosen_.data.zeroPoint)});
    if (const ValueId given = node_.input(ops::kBias); given != kNoValue) {
      bias = apply(Function::Add, {bias, given});
    }
    const std::optional<Quantization>& added = chosen_.residual;
    if (!added || added->zeroPoint == 0) return bias;
    return apply(Function::Sub,
                 {bias, scalar(DType::Float32, double{added->scale} * added->zeroPoint)});
  }

  ValueId residual() {
    ValueId value = chosen_.layer.residual;
    if (chosen_.residual) {
      value = add(ops::Quantize{*chosen_.residual}, {value});
      op_.residualScale = chosen_.residual->scale;
    }
    if (!op_.isProduct) return value;
    return reshape(value, {chosen_.layer.data[0], chosen_.layer.weights[0], 1, 1});
  }

  const Node& node_;
  const ChosenLayer& chosen_;
  ops::QuantizedConv op_;
};

}  // namespace

void replaceLayers(Graph& graph, const ChosenLayers& chosen) {
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (const auto found = chosen.find(index); found != chosen.end()) {
      LayerWriter(graph, nodes[index], found->second).write();
    } else {
      graph.nodes.push_back(std::move(nodes[index]));
    }
  }
}

}  // namespace saker::int8
