// Turns placed nodes into steps. Views and concats that cost nothing leave none.
#include <algorithm>
#include <cmath>

#include "compile/operand_rules.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/views.hpp"
#include "layout_chooser.hpp"
#include "step_labels.hpp"

namespace saker {
namespace {

bool outgrowsHalf(const HostTensor& constant) {
  constexpr float kLargestHalf = 65504;
  return constant.type() == DType::Float32 &&
         std::ranges::any_of(constant.values<const float>(), [](float value) {
           return std::isfinite(value) && std::abs(value) > kLargestHalf;
         });
}

bool isSamePlace(const Operand& first, const Operand& second) {
  return first.buffer == second.buffer && first.offset == second.offset &&
         first.layout.type == second.layout.type && first.layout.samePlaces(second.layout);
}

BufferId addBuffer(Plan& plan, Buffer buffer) {
  plan.buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(plan.buffers.size() - 1);
}

Operand portOperand(Plan& plan, Buffer::Kind kind, size_t index, Device device, Layout layout) {
  const BufferId buffer = addBuffer(plan, {kind, device, index, layout.packedBytes()});
  return {true, buffer, 0, std::move(layout)};
}

// A plan with the buffers of the static outputs, which layouts are then chosen towards.
Plan startPlan(const PlacedGraph& placed, const Compilation& compilation) {
  Plan plan{
      .device = placed.mainDevice, .precision = placed.precision, .layers = compilation.layers};
  plan.steps.reserve(placed.nodes.size());
  plan.buffers.reserve(placed.values.size());
  for (const GraphPort& port : placed.graph.outputs) {
    const PlacedValue& value = placed.values[port.value];
    plan.outputs.push_back(
        value.dynamic ? Operand{}
                      : portOperand(plan, Buffer::Kind::Output, plan.outputs.size(),
                                    placed.info(port.value).constant ? plan.device : value.device,
                                    Layout::dense(port.storedType, placed.shape(port.value))));
  }
  return plan;
}

class Lowering {
 public:
  Lowering(const PlacedGraph& placed, Compilation& compilation)
      : placed_(placed),
        compilation_(compilation),
        plan_(startPlan(placed, compilation)),
        chooser_(placed, plan_),
        places_(placed.values.size()) {}

  Plan run() {
    for (const GraphPort& input : placed_.graph.inputs) addInput(input);
    for (const PlacedNode& node : placed_.nodes) {
      withContext([&] { return compilation_.describe(node); }, [&] { lowerNode(node); });
    }
    for (size_t i = 0; i < plan_.outputs.size(); ++i) deliver(i);
    return std::move(plan_);
  }

 private:
  void addInput(const GraphPort& port) {
    const PlacedValue& value = placed_.values[port.value];
    const TensorInfo& info = placed_.info(port.value);
    Operand operand;  // stays absent for an input that is not set, or folded
    if (value.dynamic && !info.constant) {
      operand = dynamicOperand(port.value);
    } else if (info.isStatic() && !info.constant) {
      operand = portOperand(plan_, Buffer::Kind::Input, plan_.inputs.size(), value.device,
                            Layout::dense(port.storedType, *info.shape));
      const Ints& strides = placed_.inputStrides[plan_.inputs.size()];
      if (!strides.empty()) operand.layout.strides = strides;
    }
    plan_.inputs.push_back(operand);
    places_[port.value] = {operand};
  }

  void lowerNode(const PlacedNode& node) {
    if (!node.fallbackReason.empty()) noteFallback(node);
    if (node.dynamic) {
      lowerDynamic(node);
    } else if (isViewOp(node.op)) {
      lowerView(node);
    } else if (node.op.is<ops::Concat>()) {
      lowerConcat(node);
    } else if (node.op.is<ops::Transfer>()) {
      lowerTransfer(node);
    } else {
      lowerCompute(node);
    }
  }

  void noteFallback(const PlacedNode& node) {
    if (node.layers.empty()) {
      plan_.fallbacks.push_back({"", std::string(node.op.name()), node.fallbackReason});
    }
    for (const LayerId id : node.layers) {
      const SourceLayer& layer = compilation_.layers->at(id);
      plan_.fallbacks.push_back({layer.name, layer.type, node.fallbackReason});
    }
  }

  void lowerView(const PlacedNode& node) {
    const Operand source = anyPlace(node.inputs[0], node.device);
    std::vector<Operand> views = chooser_.viewsOf(node, source);
    if (views.empty()) {
      const Shape& shape = source.layout.shape;
      views.push_back(chooser_.chooseReshaped(node.outputs[0], source.layout.type, shape));
      Operand written = views[0];
      written.layout = *written.layout.reshaped(shape);
      addCopy(source, written, node.layers);
    }
    for (size_t i = 0; i < views.size(); ++i) places_[node.outputs[i]] = {views[i]};
  }

  void lowerConcat(const PlacedNode& node) {
    const Operand& whole = chooser_.concatPlace(node.outputs[0]);
    Step step = stepFor(node);
    step.op = ops::Copy{};
    for (size_t part = 0; part < node.inputs.size(); ++part) {
      const ValueId input = node.inputs[part];
      const Operand to = chooser_.partOf(node, part, whole);
      if (to.layout.count() == 0) continue;
      const Operand from =
          placed_.info(input).constant
              ? constantPlace(input, node.device,
                              Layout::packed(to.layout.type, to.layout.shape, to.layout.order()))
              : places_[input].front();
      if (isSamePlace(from, to)) continue;
      step.inputs.push_back(from);
      step.outputs.push_back(to);
    }
    if (!step.inputs.empty()) plan_.steps.push_back(std::move(step));
    places_[node.outputs[0]] = {whole};
  }

  // A transfer moves bytes, so any change of layout is a copy on the side it starts from. For a
  // download that is the faster side, and it gives the CPU the layout that it wants.
  void lowerTransfer(const PlacedNode& node) {
    const ValueId arrived = node.outputs[0];
    const Device to = placed_.values[arrived].device;
    Operand source = places_[node.inputs[0]].front();
    Layout sent =
        Layout::packed(computedAs(source.layout.type), source.layout.shape, source.layout.order());
    if (to == Device::Cpu) sent = chooser_.bestOwnLayout(arrived, sent);
    if (sent.type != source.layout.type || !sent.samePlaces(source.layout)) {
      source = converted(node.inputs[0], sent, node.layers);
    }
    Step step = stepFor(node);
    step.inputs = {source};
    step.outputs = places_[arrived] = {chooser_.newBuffer(to, sent)};
    plan_.steps.push_back(std::move(step));
  }

  // So that the result of a reduction keeps the order of the axes that are left.
  Layout withoutDroppedAxes(const PlacedNode& node, const Layout& input) const {
    const auto* reduce = node.op.as<ops::Reduce>();
    if (reduce == nullptr || reduce->keepDims || node.input(1) == kNoValue) return input;
    const HostTensor& axes = placed_.info(node.inputs[1]).constant;
    if (!axes) return input;
    const std::vector<bool> dropped = ops::Reduce::reducedAxes(input.rank(), axes);
    Layout left{input.type, {}, {}};
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (dropped[axis]) continue;
      left.shape.push_back(input.shape[axis]);
      left.strides.push_back(input.strides[axis]);
    }
    return left;
  }

  void lowerCompute(const PlacedNode& node) {
    Step step = stepFor(node);
    step.inputs.resize(node.inputs.size());
    std::vector<Layout> read;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue || placed_.info(node.inputs[i]).constant) continue;
      step.inputs[i] = operandMeeting(node, i);
      read.push_back(withoutDroppedAxes(node, step.inputs[i].layout));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      step.outputs.push_back(staticOutput(node, i, read));
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue || step.inputs[i].present) continue;
      step.inputs[i] = constantOperand(node, i, {&step.outputs[0].layout, 1});
    }
    // Backends are spared empty operands: the executor has the reference compute such a step.
    const auto isEmpty = [](const Operand& o) {
      return o.buffer != kNoBuffer && o.layout.count() == 0;
    };
    step.dynamic = std::any_of(step.inputs.begin(), step.inputs.end(), isEmpty) ||
                   std::any_of(step.outputs.begin(), step.outputs.end(), isEmpty);
    plan_.steps.push_back(std::move(step));
  }

  // The executor meets the rules for computed operands, once it knows their layouts.
  void lowerDynamic(const PlacedNode& node) {
    Step step = stepFor(node);
    step.subplans = planSubgraphs(placed_, node, compilation_);
    for (const auto& subplan : step.subplans) {
      plan_.fallbacks.insert(plan_.fallbacks.end(), subplan->fallbacks.begin(),
                             subplan->fallbacks.end());
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (input == kNoValue) {
        step.inputs.emplace_back();
      } else {
        step.inputs.push_back(placed_.info(input).constant ? constantOperand(node, i, {})
                                                           : places_[input].front());
      }
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId output = node.outputs[i];
      if (placed_.values[output].dynamic) {
        places_[output] = {dynamicOperand(output)};
      } else {
        staticOutput(node, i, {});
      }
      step.outputs.push_back(places_[output].front());
    }
    plan_.steps.push_back(std::move(step));
  }

  void deliver(size_t index) {
    const GraphPort& port = placed_.graph.outputs[index];
    Operand& output = plan_.outputs[index];
    if (!output.present) {
      output = places_[port.value].front();
      output.layout.type = port.storedType;
      return;
    }
    const Operand found = anyPlace(port.value, plan_.buffers[output.buffer].device);
    if (isSamePlace(found, output) || output.layout.count() == 0) return;
    const std::optional<size_t> producer = placed_.values[port.value].producer;
    addCopy(found, output, producer ? placed_.nodes[*producer].layers : std::vector<LayerId>{});
  }

  Step stepFor(const PlacedNode& node) const {
    Step step{node.op, labelOf(node.op), node.device, node.precision};
    if (node.op.is<ops::Transfer>()) {
      step.label = placed_.values[node.outputs[0]].device == Device::Cpu ? "Download" : "Upload";
    }
    step.layers = node.layers;
    step.fallbackReason = node.fallbackReason;
    step.dynamic = node.dynamic;
    if (placed_.isWide(node)) step.wideReason = compilation_.wide.reasonFor(node.layers);
    return step;
  }

  void addCopy(const Operand& from, const Operand& to, const std::vector<LayerId>& layers) {
    const Device device = plan_.buffers[to.buffer].device;
    PlacedNode copy{{ops::Copy{}, {}, {}, layers}, device};
    if (device == Device::Cuda) copy.precision = compilation_.precisionOf(copy);
    Step& step = plan_.steps.emplace_back(stepFor(copy));
    step.label = labelOfCopy(from.layout, to.layout);
    step.inputs = {from};
    step.outputs = {to};
  }

  Operand converted(ValueId value, const Layout& layout, const std::vector<LayerId>& layers) {
    Operand copy = chooser_.newBuffer(placed_.values[value].device, layout);
    addCopy(places_[value].front(), copy, layers);
    places_[value].push_back(copy);
    return copy;
  }

  // A computed input as the node's rule wants it, by a copy if no form of it is so.
  Operand operandMeeting(const PlacedNode& node, size_t index) {
    const ValueId value = node.inputs[index];
    const OperandRule rule = ruleAt(node.support.inputs, index);
    const Layout found = places_[value].front().layout;
    for (const Operand& form : places_[value]) {
      if (meets(rule, form.layout, form.offset, node.precision)) return form;
    }
    const DType stored = storedTypeFor(rule.storage, found.type, node.precision);
    return converted(value, naturalLayout(rule, stored, found.shape, {&found, 1}), node.layers);
  }

  Operand staticOutput(const PlacedNode& node, size_t index, std::span<const Layout> read) {
    const ValueId value = node.outputs[index];
    const OperandRule rule = ruleAt(node.support.outputs, index);
    const Layout natural =
        naturalLayout(rule, placed_.values[value].stored, placed_.shape(value), read);
    places_[value] = {chooser_.choose(value, rule, natural, node.precision)};
    return places_[value].front();
  }

  Operand constantOperand(const PlacedNode& node, size_t index, std::span<const Layout> outputs) {
    const HostTensor& constant = placed_.info(node.inputs[index]).constant;
    const OperandRule rule = ruleAt(node.support.inputs, index);
    if (rule.arrangement == Arrangement::Host || node.op.signature().isParameter(index)) {
      return {.present = true, .layout = constant.layout(), .constant = constant};
    }
    // What is added to a float32 result, such as a DETR's anchors, need not fit in half.
    const bool staysExact = !rule.strict && node.precision == Precision::Fp16 && !outputs.empty() &&
                            outputs.back().type == DType::Float32 && outgrowsHalf(constant);
    const DType stored =
        storedTypeFor(staysExact ? Storage::Exact : rule.storage, constant.type(), node.precision);
    return constantPlace(node.inputs[index], node.device,
                         naturalLayout(rule, stored, constant.shape(), outputs));
  }

  Operand constantPlace(ValueId value, Device device, const Layout& layout) {
    for (const Operand& form : places_[value]) {
      if (form.present && form.layout == layout && plan_.buffers[form.buffer].device == device) {
        return form;
      }
    }
    const HostTensor& constant = placed_.info(value).constant;
    const BufferId buffer = addBuffer(
        plan_, {Buffer::Kind::Constant, device, 0, layout.packedBytes(), constant, layout});
    return places_[value].emplace_back(Operand{true, buffer, 0, layout, constant});
  }

  Operand anyPlace(ValueId value, Device device) {
    const HostTensor& constant = placed_.info(value).constant;
    return constant ? constantPlace(value, device, constant.layout()) : places_[value].front();
  }

  Operand dynamicOperand(ValueId value) {
    const PlacedValue& facts = placed_.values[value];
    const BufferId buffer = addBuffer(plan_, {Buffer::Kind::Dynamic, facts.device});
    return {true, buffer, 0, {facts.stored, placed_.info(value).shape.value_or(Shape{}), {}}};
  }

  const PlacedGraph& placed_;
  Compilation& compilation_;
  Plan plan_;
  LayoutChooser chooser_;
  std::vector<std::vector<Operand>> places_;  // by value: where it is written, then its copies
};

}  // namespace

Plan lower(const PlacedGraph& placed, Compilation& compilation) {
  return Lowering(placed, compilation).run();
}

}  // namespace saker
