// Tries a few places for each value and counts the copies that each would cause.
#include "layout_chooser.hpp"

#include <algorithm>

#include "compile/operand_rules.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/views.hpp"

namespace saker {
namespace {

// How far costs and homes are followed through views and nested concats.
constexpr int kMostDepth = 8;

// In elements moved; a launch costs about as much as moving the constant's worth.
double copyCost(const Operand& operand) {
  return 1e5 + static_cast<double>(operand.layout.count());
}

bool isStaticConcat(const PlacedNode& node) { return node.op.is<ops::Concat>() && !node.dynamic; }

bool isInvertibleView(const PlacedNode& node) {
  return !node.dynamic && (isReshapeOp(node.op) || node.op.is<ops::Transpose>());
}

// What it costs a norm or a dense layer that the elements of its rows lie apart. That is less than
// a wish, which is about a step's own choice of kernels.
double rowCost(const PlacedGraph& placed, const PlacedNode& node, const Operand& operand) {
  const auto* region = node.op.as<ops::Fused>();
  const bool readsRows = region != nullptr && region->body.back().op.is<ops::MatMul>() &&
                         region->pattern != ops::Fused::Pattern::TalkingHeads;
  const Op& op = readsRows ? region->body.front().op : node.op;
  const Layout& layout = operand.layout;
  const bool isDenseLayer =
      op.is<ops::MatMul>() && placed.info(node.inputs[ops::kWeights]).constant;
  const bool liesApart = layout.rank() > 0 && layout.shape.back() > 1 && layout.strides.back() != 1;
  if (!liesApart) return 0;
  return op.is<ops::LayerNorm>() ? copyCost(operand) / 3 : isDenseLayer ? copyCost(operand) / 4 : 0;
}

Operand unplaced(const Layout& layout) { return {.present = true, .layout = layout}; }

// By value: whether a step that writes channels-last lies behind it, with the axes kept since.
std::vector<bool> findMaps(const PlacedGraph& placed) {
  std::vector<bool> isMap(placed.values.size());
  for (const PlacedNode& node : placed.nodes) {
    const bool keepsAxes =
        node.op.is<ops::Elementwise>() || node.op.is<ops::Concat>() || node.op.is<ops::Slice>();
    const auto isMapInput = [&](ValueId input) { return input != kNoValue && isMap[input]; };
    isMap[node.outputs[0]] =
        node.device == Device::Cuda &&
        (ruleAt(node.support.outputs, 0).arrangement == Arrangement::ChannelsLast ||
         (keepsAxes && std::ranges::any_of(node.inputs, isMapInput)));
  }
  return isMap;
}

}  // namespace

LayoutChooser::LayoutChooser(const PlacedGraph& placed, Plan& plan)
    : placed_(placed),
      plan_(plan),
      homes_(placed.values.size()),
      concatPlaces_(placed.values.size()),
      partStarts_(placed.values.size()) {
  findHomes();
  const std::vector<bool> isMap = findMaps(placed);
  // The outermost first, as an inner concat may lie inside it.
  for (auto node = placed.nodes.rbegin(); node != placed.nodes.rend(); ++node) {
    if (!isStaticConcat(*node)) continue;
    const ValueId value = node->outputs[0];
    const Layout natural = packedFor(isMap[value] ? Arrangement::ChannelsLast : Arrangement::Dense,
                                     placed.values[value].stored, placed.shape(value));
    concatPlaces_[value] = choose(value, kAnyOperand, natural, node->precision);
  }
}

void LayoutChooser::findHomes() {
  for (size_t i = 0; i < plan_.outputs.size(); ++i) {
    std::optional<Home>& home = homes_[placed_.graph.outputs[i].value];
    if (!home && plan_.outputs[i].present) home = Home{i};
  }
  for (size_t index = placed_.nodes.size(); index-- > 0;) {
    const PlacedNode& node = placed_.nodes[index];
    // Going backwards, a value's earliest concat has the last word.
    const auto offer = [&](size_t input, int distance) {
      std::optional<Home>& home = homes_[node.inputs[input]];
      if (!home || !home->output) home = Home{{}, {index, input}, distance};
    };
    const ValueId output = node.outputs[0];
    if (isStaticConcat(node)) {
      const int axis =
          normalizeAxis(node.op.get<ops::Concat>().axis, rankOf(placed_.shape(output)));
      int64_t start = 0;
      for (size_t part = 0; part < node.inputs.size(); ++part) {
        partStarts_[output].push_back(start);
        start += placed_.shape(node.inputs[part])[axis];
        offer(part, 0);
      }
    } else if (isInvertibleView(node) && homes_[output] && homes_[output]->distance < kMostDepth) {
      offer(0, homes_[output]->distance + 1);
    }
  }
}

bool LayoutChooser::isHomeOf(ValueId value, size_t node, size_t input) const {
  const std::optional<Home>& home = homes_[value];
  return home && !home->output && home->use.node == node && home->use.input == input;
}

Operand LayoutChooser::partOf(const PlacedNode& concat, size_t part, const Operand& whole) const {
  const int axis = normalizeAxis(concat.op.get<ops::Concat>().axis, whole.layout.rank());
  Operand view = whole;
  view.offset += partStarts_[concat.outputs[0]][part] * whole.layout.strides[axis];
  view.layout.shape = placed_.shape(concat.inputs[part]);
  return view;
}

std::vector<Operand> LayoutChooser::viewsOf(const PlacedNode& node, const Operand& input) const {
  std::vector<Shape> shapes;
  for (const ValueId output : node.outputs) shapes.push_back(placed_.shape(output));
  const std::vector<const TensorInfo*> infos = placed_.graph.infos(node.inputs);
  std::vector<Operand> operands;
  if (auto views = saker::viewsOf(node.op, input.layout, Inference(infos, {}), shapes)) {
    for (SubView& view : *views) {
      operands.push_back({true, input.buffer, input.offset + view.offset, std::move(view.layout)});
    }
  }
  return operands;
}

std::optional<Operand> LayoutChooser::inverse(const PlacedNode& view, const Operand& result) const {
  const auto* transpose = view.op.as<ops::Transpose>();
  const std::optional<Layout> layout = transpose != nullptr
                                           ? result.layout.transposed(inversePermutation(
                                                 transpose->permutationFor(result.layout.rank())))
                                           : result.layout.reshaped(placed_.shape(view.inputs[0]));
  if (!layout) return {};
  return Operand{true, result.buffer, result.offset, *layout};
}

std::optional<Operand> LayoutChooser::destination(ValueId value) const {
  const std::optional<Home>& home = homes_[value];
  if (!home) return {};
  if (home->output) return plan_.outputs[*home->output];
  const PlacedNode& reader = placed_.nodes[home->use.node];
  const ValueId next = reader.outputs[0];
  if (isStaticConcat(reader)) return partOf(reader, home->use.input, concatPlace(next));
  const std::optional<Operand> further = destination(next);
  return further ? inverse(reader, *further) : std::nullopt;
}

double LayoutChooser::ruleCost(const OperandRule& rule, const Operand& operand,
                               Precision precision) const {
  if (!meets(rule, operand.layout, operand.offset, precision)) return copyCost(operand);
  // A wish that is not met slows the step down, but adds no launch.
  return isArranged(rule.arrangement, operand.layout, operand.offset) ? 0 : copyCost(operand) / 2;
}

double LayoutChooser::readCost(ValueId value, const Operand& operand, int depth) const {
  double cost = 0;
  for (const auto& [index, input] : placed_.values[value].uses) {
    const PlacedNode& reader = placed_.nodes[index];
    if (reader.op.signature().isParameter(input) || depth == kMostDepth) continue;
    if (reader.op.is<ops::Transfer>() && !reader.dynamic) {
      const bool goesWhole = operand.layout.isPacked() && !isStorageOnly(operand.layout.type);
      cost += goesWhole ? readCost(reader.outputs[0], unplaced(operand.layout), depth + 1)
                        : copyCost(operand);
    } else if (isViewOp(reader.op) && !reader.dynamic) {
      const std::vector<Operand> views = viewsOf(reader, operand);
      if (views.empty()) cost += copyCost(operand);
      for (size_t i = 0; i < views.size(); ++i) {
        cost += readCost(reader.outputs[i], views[i], depth + 1);
      }
    } else {
      cost += ruleCost(ruleAt(reader.support.inputs, input), operand, reader.precision);
      if (input == 0) cost += rowCost(placed_, reader, operand);
    }
  }
  return cost;
}

double LayoutChooser::writeCost(ValueId value, const Operand& operand, int depth) const {
  const std::optional<size_t> index = placed_.values[value].producer;
  if (!index || depth == kMostDepth) return 0;
  const PlacedNode& writer = placed_.nodes[*index];
  if (isStaticConcat(writer)) {
    double cost = 0;
    for (size_t part = 0; part < writer.inputs.size(); ++part) {
      const ValueId input = writer.inputs[part];
      if (!isHomeOf(input, *index, part)) continue;
      const Operand view = partOf(writer, part, operand);
      cost += std::min(writeCost(input, view, depth + 1), copyCost(view));
    }
    return cost;
  }
  // At depth 0 a view is being copied, so its input's writer is not affected.
  if (isViewOp(writer.op)) {
    if (depth == 0 || !isInvertibleView(writer) || !isHomeOf(writer.inputs[0], *index, 0)) return 0;
    const std::optional<Operand> source = inverse(writer, operand);
    return source ? writeCost(writer.inputs[0], *source, depth + 1) : copyCost(operand);
  }
  const auto output = std::find(writer.outputs.begin(), writer.outputs.end(), value);
  return ruleCost(ruleAt(writer.support.outputs, output - writer.outputs.begin()), operand,
                  writer.precision) +
         (writer.op.is<ops::LayerNorm>() ? rowCost(placed_, writer, operand) : 0);
}

std::vector<Layout> LayoutChooser::ownLayouts(ValueId value, const Layout& natural) const {
  std::vector<Layout> layouts{natural};
  const auto offer = [&](Layout layout) {
    const auto same = [&](const Layout& known) { return known.samePlaces(layout); };
    if (std::none_of(layouts.begin(), layouts.end(), same)) layouts.push_back(std::move(layout));
  };
  offer(Layout::dense(natural.type, natural.shape));
  offer(Layout::channelsLast(natural.type, natural.shape));
  // The layouts that a transpose, right after the value or after a reshape of it, makes dense.
  const auto offerForTransposes = [&](ValueId read) {
    for (const PlacedValue::Use& use : placed_.values[read].uses) {
      const auto* transpose = placed_.nodes[use.node].op.as<ops::Transpose>();
      if (transpose == nullptr) continue;
      const Shape& shape = placed_.shape(read);
      const Layout turned =
          Layout::packed(natural.type, shape, transpose->permutationFor(rankOf(shape)));
      if (const auto layout = turned.reshaped(natural.shape)) offer(*layout);
    }
  };
  offerForTransposes(value);
  for (const PlacedValue::Use& use : placed_.values[value].uses) {
    const PlacedNode& reader = placed_.nodes[use.node];
    if (use.input == 0 && !reader.dynamic && isReshapeOp(reader.op)) {
      offerForTransposes(reader.outputs[0]);
    }
  }
  return layouts;
}

Layout LayoutChooser::bestOwnLayout(ValueId value, const Layout& natural) const {
  const std::vector<Layout> layouts = ownLayouts(value, natural);
  return *std::min_element(layouts.begin(), layouts.end(), [&](const Layout& a, const Layout& b) {
    return readCost(value, unplaced(a), 0) < readCost(value, unplaced(b), 0);
  });
}

template <class Accepts>
Operand LayoutChooser::cheapest(ValueId value, const Layout& natural, Accepts accepts) {
  const PlacedValue& facts = placed_.values[value];
  std::vector<Operand> candidates;
  const std::optional<Operand> home = destination(value);
  // Rounding must not reach other readers than the one that asks for it.
  const bool rounds = home && isStorageOnly(home->layout.type) &&
                      home->layout.type != natural.type &&
                      (facts.exact || facts.uses.size() > (homes_[value]->output ? 0 : 1));
  const bool goesHome = home && !rounds && plan_.buffers[home->buffer].device == facts.device;
  if (goesHome) candidates.push_back(*home);
  for (const Layout& layout : ownLayouts(value, natural)) candidates.push_back(unplaced(layout));

  const Operand* best = nullptr;
  double least = 0;
  for (const Operand& candidate : candidates) {
    if (!accepts(candidate)) continue;
    double cost = writeCost(value, candidate, 0) + readCost(value, candidate, 0);
    if (goesHome && candidate.buffer == kNoBuffer) cost += copyCost(candidate);
    if (best == nullptr || cost < least) {
      best = &candidate;
      least = cost;
    }
  }
  require(best != nullptr, "no layout meets the backend's rule");
  return best->buffer != kNoBuffer ? *best : newBuffer(facts.device, best->layout);
}

Operand LayoutChooser::choose(ValueId value, const OperandRule& rule, const Layout& natural,
                              Precision precision) {
  return cheapest(value, natural, [&](const Operand& candidate) {
    return meets(rule, candidate.layout, candidate.offset, precision);
  });
}

Operand LayoutChooser::chooseReshaped(ValueId value, DType stored, const Shape& shape) {
  return cheapest(
      value, Layout::dense(stored, placed_.shape(value)),
      [&](const Operand& candidate) { return candidate.layout.reshaped(shape).has_value(); });
}

Operand LayoutChooser::newBuffer(Device device, const Layout& layout) {
  plan_.buffers.push_back({.device = device, .bytes = layout.packedBytes()});
  return {true, static_cast<BufferId>(plan_.buffers.size() - 1), 0, layout};
}

}  // namespace saker
