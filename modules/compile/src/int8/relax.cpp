// Takes out the roundings of a model that keep a layer from its activation, its residual or its
// place in a concat. Once one is gone no later integer is the model's own, so the later ones go
// too. What stays is the rounding of each layer's data, and of the outputs.
#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/builder.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"
#include "int8/int8_passes.hpp"
#include "rules/rules.hpp"

namespace saker::int8 {
namespace {

constexpr double kLeastSilu = -0.2785;

// Such a range is also how quantisers write a ReLU.
bool endsAtZero(const Quantization& form) {
  return form.zeroPoint == form.lowest() || form.zeroPoint == form.highest();
}

class Relaxer : Builder {
 public:
  Relaxer(Graph& graph, const Compilation& compilation)
      : Builder(graph), nodes_(std::exchange(graph.nodes, {})), facts_(graph.values.size()) {
    for (const Node& node : nodes_) {
      picked_.push_back(pickedInputs(graph, node, compilation));
      for (const ValueId output : node.outputs) facts_[output].writer = &node;
    }
  }

  bool run() {
    for (size_t index = nodes_.size(); index-- > 0;) noteReader(nodes_[index], picked_[index]);
    for (size_t index = 0; index < nodes_.size(); ++index) visit(nodes_[index], picked_[index]);
    return std::ranges::any_of(facts_, &Facts::isInexact);
  }

 private:
  struct Facts {
    const Node* writer = nullptr;
    // Of its readers:
    bool startsElementwise = false;    // a node that has no unrounded value to be the epilogue of
    bool leadsToActivation = false;    // or to other arithmetic, with only residuals between
    bool leadsToExp = false;           // where a bound matters however far out it lies
    std::vector<Quantization> wanted;  // by Quantize nodes, with only picking between
    // Of the value that they will read:
    bool isInexact = false;
    double floor = -HUGE_VAL;
    std::optional<Quantization> form;  // that the model has rounded it to
    ValueId replacement = kNoValue;
  };

  template <class T>
  const T* writerOp(ValueId value) const {
    const Node* writer = facts_[value].writer;
    return writer != nullptr ? writer->op.as<T>() : nullptr;
  }

  // What a Quantize and a Dequantize have rounded to give this value; without them, itself. A
  // model in FP8 keeps all its roundings.
  ValueId unrounded(ValueId value) const {
    const auto* dequantize = writerOp<ops::Dequantize>(value);
    if (dequantize == nullptr) return value;
    const ValueId narrow = facts_[value].writer->inputs[0];
    const auto* quantize = writerOp<ops::Quantize>(narrow);
    const bool isPair =
        quantize != nullptr && quantize->to == dequantize->from && !quantize->to.isFloat8;
    return isPair ? facts_[narrow].writer->inputs[0] : value;
  }

  bool isLayer(const Node* node) const {
    return node != nullptr && ops::epilogueOf(node->op) != nullptr &&
           info(node->inputs[ops::kWeights]).constant;
  }

  void noteReader(const Node& node, size_t picked) {
    if (node.outputs.empty()) return;
    const Facts& result = facts_[node.outputs[0]];
    for (const ValueId input : std::span(node.inputs).first(picked)) {
      for (const Quantization& form : result.wanted) want(input, form);
    }
    if (const ValueId source = unrounded(node.outputs[0]); source != node.outputs[0]) {
      const Quantization& form = node.op.get<ops::Dequantize>().from;
      want(source, form);
      facts_[source].leadsToActivation |= result.leadsToActivation || endsAtZero(form);
    }
    if (!node.op.is<ops::Elementwise>()) return;
    const auto isConstant = [&](ValueId input) { return static_cast<bool>(info(input).constant); };
    const auto isRounded = [&](ValueId input) {
      return isConstant(input) || writerOp<ops::Dequantize>(input) != nullptr;
    };
    const bool addsResidual =
        applies(&node, Function::Add) && std::ranges::none_of(node.inputs, isConstant);
    for (const ValueId input : node.inputs) {
      facts_[input].startsElementwise |= std::ranges::all_of(node.inputs, isRounded);
      facts_[input].leadsToActivation |= !addsResidual || result.leadsToActivation;
      facts_[input].leadsToExp |= applies(&node, Function::Exp);
    }
  }

  void want(ValueId value, const Quantization& form) {
    std::vector<Quantization>& wanted = facts_[value].wanted;
    if (std::ranges::count(wanted, form) == 0) wanted.push_back(form);
  }

  static bool applies(const Node* node, Function function) {
    const Instruction* instruction = rules::soleInstruction(node);
    return instruction != nullptr && instruction->function == function;
  }

  bool isSilu(const Node& product) const {
    const auto gates = [&](ValueId gate, ValueId x) {
      const Node* writer = facts_[unrounded(gate)].writer;
      return applies(writer, Function::Sigmoid) && writer->inputs[0] == x;
    };
    const Values& factors = product.inputs;
    return gates(factors[0], factors[1]) || gates(factors[1], factors[0]);
  }

  // What no element of the node's result is below.
  double floorOf(const Node& node, size_t picked) const {
    const auto* reduce = node.op.as<ops::Reduce>();
    const bool averages =
        node.op.is<ops::Pool>() || (reduce != nullptr && reduce->kind == ops::Reduce::Kind::Mean);
    const auto floorAt = [&](size_t input) { return facts_[node.inputs[input]].floor; };
    if (averages || picked > 0) {
      double least = std::min(0.0, floorAt(0));
      for (size_t i = 1; i < picked; ++i) least = std::min(least, floorAt(i));
      return least;
    }
    if (const auto* softmax = node.op.as<ops::Softmax>()) return softmax->logarithm ? -HUGE_VAL : 0;
    const Instruction* instruction = rules::soleInstruction(&node);
    switch (instruction != nullptr ? instruction->function : Function::Input) {
      case Function::Relu:
      case Function::Sigmoid:
      case Function::HardSigmoid:
        return 0;
      case Function::Silu:
        return kLeastSilu;
      case Function::Add:
        return floorAt(0) + floorAt(1);
      case Function::Mul:
        if (isSilu(node)) return kLeastSilu;
        return std::min(floorAt(0), floorAt(1)) >= 0 ? 0 : -HUGE_VAL;
      default:
        return -HUGE_VAL;
    }
  }

  // A rounding saturates too, and quantisers leave out a ReLU or a Clip which that can stand for.
  // So the bounds stay where they look like a ReLU's, and where a layer has no other activation.
  bool keepsBounds(ValueId source, const Facts& rounded, const Quantization& form) const {
    if (rounded.leadsToExp || form.zeroPoint == form.highest()) return true;
    if (endsAtZero(form)) {
      // Pools of a SiLU are often never negative, and no network rectifies them.
      const double harmless = writerOp<ops::Pool>(source) != nullptr ? kLeastSilu : 0;
      return facts_[source].floor < std::min<double>(harmless, -form.scale);
    }
    return isLayer(facts_[source].writer) && !rounded.leadsToActivation;
  }

  void visitPair(const Node& dequantize, ValueId source) {
    const Quantization& form = dequantize.op.get<ops::Dequantize>().from;
    const ValueRange range = rangeOf(form);
    Facts& facts = facts_[dequantize.outputs[0]];
    facts.floor = range.low;
    const bool isInTheWay = isLayer(facts_[source].writer) &&
                            (facts.startsElementwise ||
                             std::ranges::count(facts.wanted, form) < std::ssize(facts.wanted));
    if (!isInTheWay && !facts_[source].isInexact) return;
    facts.isInexact = true;
    facts.form = centred(form);
    facts.replacement = current(source);
    if (keepsBounds(source, facts, form)) {
      setLayers(dequantize.layers);
      facts.replacement = apply(Function::Clip, {facts.replacement}, range.low, range.high);
    } else {
      facts.floor = facts_[source].floor;
    }
  }

  ValueId current(ValueId value) const {
    const bool isReplaced = value != kNoValue && facts_[value].replacement != kNoValue;
    return isReplaced ? facts_[value].replacement : value;
  }

  // The pairs stay, for the graph's outputs. The sweep that follows drops those that are unread.
  void visit(const Node& node, size_t picked) {
    Node changed = node;
    for (ValueId& input : changed.inputs) input = current(input);
    if (isLayer(&node)) {
      if (const std::optional<Quantization>& form = facts_[node.inputs[ops::kData]].form) {
        setLayers(node.layers);
        changed.inputs[ops::kData] = add(Rounding{*form}, {changed.inputs[ops::kData]});
      }
    }
    graph().nodes.push_back(std::move(changed));
    if (node.outputs.empty()) return;
    const ValueId result = node.outputs[0];
    if (const ValueId source = unrounded(result); source != result) return visitPair(node, source);
    const bool isInexact = std::ranges::any_of(
        node.inputs, [&](ValueId input) { return input != kNoValue && facts_[input].isInexact; });
    for (const ValueId output : node.outputs) facts_[output].isInexact = isInexact;
    facts_[result].floor = floorOf(node, picked);
    const auto agrees = [&](ValueId in) { return facts_[in].form == facts_[node.inputs[0]].form; };
    if (picked > 0 && std::ranges::all_of(std::span(node.inputs).first(picked), agrees))
      facts_[result].form = facts_[node.inputs[0]].form;
  }

  std::vector<Node> nodes_;
  std::vector<size_t> picked_;  // by node
  std::vector<Facts> facts_;    // by value, for those that were there before
};

}  // namespace

bool relaxRoundings(Graph& graph, Compilation& compilation) {
  // Whoever asks for the integers themselves may compare them.
  const bool givesIntegers = std::ranges::any_of(graph.outputs, [&](const GraphPort& output) {
    return isEightBit(graph.info(output.value).type);
  });
  return compilation.gpu != nullptr && !givesIntegers && hasConversions(graph) &&
         Relaxer(graph, compilation).run();
}

std::map<size_t, Quantization> takeRoundings(Graph& graph) {
  std::map<ValueId, Node> roundings;  // by their results
  std::map<size_t, Quantization> forms;
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const auto found = roundings.find(node.inputs[i]);
      if (found == roundings.end()) continue;
      node.inputs[i] = found->second.inputs[0];
      if (i == ops::kData) forms[graph.nodes.size()] = found->second.op.get<Rounding>().form;
    }
    if (node.op.is<Rounding>()) {
      roundings.emplace(node.outputs[0], node);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  return forms;
}

}  // namespace saker::int8
