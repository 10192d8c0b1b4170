// Devices, running order and transfers.
#include <algorithm>
#include <queue>

#include "compile/operand_rules.hpp"
#include "graph/ops/control.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"
#include "placed_graph.hpp"

namespace saker {
namespace {

constexpr int64_t kMostShapeElements = 64;

bool isControl(const Op& op) { return op.is<ops::If>() || op.is<ops::Loop>(); }

// Like a step whose sizes depend on data, it is neither tuned nor recorded.
bool needsHostsTurn(const Op& op) {
  const auto* custom = op.as<ops::Custom>();
  return custom != nullptr && custom->layer->gpuUse() == CustomLayer::GpuUse::Direct;
}

class Placer {
 public:
  Placer(PlacedGraph& placed, const Compilation& compilation)
      : placed_(placed), compilation_(compilation) {}

  void run(std::vector<Node> nodes) {
    placed_.nodes.reserve(nodes.size());
    for (Node& node : nodes) assign(placed_.nodes.emplace_back(PlacedNode{std::move(node)}));
    link();
    if (placed_.mainDevice == Device::Cpu) return;
    schedule();
    if (compilation_.options.minSegmentSize > 1) keepIslandsOnCpu();
    if (lacksTransfers()) addTransfers();
    schedule();
  }

 private:
  bool isComputed(ValueId value) const {
    return value != kNoValue && !placed_.info(value).constant;
  }

  bool dependsOnData(const Node& node) const {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!isComputed(node.inputs[i])) continue;
      if (node.op.signature().isParameter(i) || placed_.values[node.inputs[i]].dynamic) return true;
    }
    return isControl(node.op) ||
           !std::all_of(node.outputs.begin(), node.outputs.end(),
                        [&](ValueId v) { return placed_.info(v).isStatic(); });
  }

  bool isShapeArithmetic(const Node& node) const {
    if (node.op.is<ops::ShapeOf>()) return true;
    const auto isFew = [&](ValueId value) {
      return placed_.info(value).isStatic() &&
             elementCount(placed_.shape(value)) <= kMostShapeElements;
    };
    const auto isOnHost = [&](ValueId v) { return !isComputed(v) || placed_.values[v].isShape; };
    return !isControl(node.op) && std::all_of(node.inputs.begin(), node.inputs.end(), isOnHost) &&
           std::all_of(node.outputs.begin(), node.outputs.end(), isFew);
  }

  Support supportFor(const PlacedNode& node) const {
    const bool onGpu = node.device == Device::Cuda;
    return withContext([&] { return compilation_.describe(node); },
                       [&] {
                         return supportOf(onGpu ? *compilation_.gpu : compilation_.cpu, node.op,
                                          placed_.graph.infos(node.inputs), node.precision);
                       });
  }

  void putOn(Device device, PlacedNode& node) {
    node.device = device;
    node.precision = device == Device::Cuda ? compilation_.precisionOf(node) : Precision::Fp32;
    node.support = supportFor(node);
    for (const ValueId output : node.outputs) placed_.values[output].device = device;
  }

  // A view stays where its elements are.
  bool followsInput(const PlacedNode& node) const {
    return isViewOp(node.op) && node.fallbackReason.empty() && isComputed(node.inputs[0]) &&
           !placed_.values[node.inputs[0]].isShape;
  }

  void assign(PlacedNode& node) {
    node.dynamic = dependsOnData(node);
    const bool isShape = isShapeArithmetic(node);
    for (const ValueId output : node.outputs) {
      placed_.values[output].isShape = isShape;
      placed_.values[output].dynamic = !placed_.info(output).isStatic() || isControl(node.op) ||
                                       (node.dynamic && isViewOp(node.op));
    }
    if (isShape) return putOn(Device::Cpu, node);
    putOn(placed_.mainDevice, node);
    if (node.device == Device::Cuda && !isControl(node.op)) {
      node.fallbackReason =
          compilation_.isForcedToCpu(node) ? std::string(kForcedReason) : node.support.refusal;
    }
    if (!node.fallbackReason.empty()) putOn(Device::Cpu, node);
    if (followsInput(node)) putOn(placed_.values[node.inputs[0]].device, node);
    node.dynamic |= node.device == Device::Cuda && needsHostsTurn(node.op);
  }

  void link() {
    for (PlacedValue& value : placed_.values) value.uses.clear();
    for (size_t index = 0; index < placed_.nodes.size(); ++index) {
      const PlacedNode& node = placed_.nodes[index];
      for (const ValueId output : node.outputs) placed_.values[output].producer = index;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] != kNoValue) placed_.values[node.inputs[i]].uses.push_back({index, i});
      }
    }
  }

  // Downloads start as early as they can, and the GPU does all it can before the host has a turn.
  static int urgencyOf(const PlacedNode& node) {
    if (node.dynamic) return 2;
    if (isViewOp(node.op) || node.op.is<ops::Transfer>()) return 0;
    return node.device == Device::Cuda ? 1 : 2;
  }

  void schedule() {
    std::vector<PlacedNode>& nodes = placed_.nodes;
    std::vector<size_t> waitingFor(nodes.size());
    using Turn = std::pair<int, size_t>;
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> ready;
    for (size_t index = 0; index < nodes.size(); ++index) {
      for (const ValueId input : nodes[index].inputs) {
        if (input != kNoValue && placed_.values[input].producer) ++waitingFor[index];
      }
      if (waitingFor[index] == 0) ready.emplace(urgencyOf(nodes[index]), index);
    }
    std::vector<size_t> order;
    while (!ready.empty()) {
      order.push_back(ready.top().second);
      ready.pop();
      for (const ValueId output : nodes[order.back()].outputs) {
        for (const PlacedValue::Use& use : placed_.values[output].uses) {
          if (--waitingFor[use.node] == 0) ready.emplace(urgencyOf(nodes[use.node]), use.node);
        }
      }
    }
    if (!std::ranges::is_sorted(order)) reorder(order);
  }

  void reorder(const std::vector<size_t>& order) {
    std::vector<PlacedNode> ordered;
    ordered.reserve(order.size());
    for (const size_t index : order) ordered.push_back(std::move(placed_.nodes[index]));
    placed_.nodes = std::move(ordered);
    link();
  }

  void keepIslandsOnCpu() {
    std::optional<std::vector<PlacedNode*>> island;  // none before the first fallback
    for (PlacedNode& node : placed_.nodes) {
      if (node.fallbackReason.empty()) {
        const bool works = node.device == Device::Cuda && !isViewOp(node.op) && !isControl(node.op);
        if (island && works) island->push_back(&node);
        continue;
      }
      if (island && std::ssize(*island) < compilation_.options.minSegmentSize) {
        for (PlacedNode* member : *island) {
          member->fallbackReason = kIslandReason;
          putOn(Device::Cpu, *member);
        }
      }
      island.emplace();
    }
    for (PlacedNode& node : placed_.nodes) {
      if (followsInput(node)) putOn(placed_.values[node.inputs[0]].device, node);
    }
  }

  // Nothing for an input that may lie anywhere.
  static std::optional<Device> deviceNeeded(const PlacedNode& node, size_t input) {
    if (node.op.signature().isParameter(input)) return Device::Cpu;
    if (node.op.is<ops::ShapeOf>() || isControl(node.op)) return {};
    return node.device;
  }

  bool liesElsewhere(const PlacedNode& node, size_t input) const {
    const ValueId value = node.inputs[input];
    const std::optional<Device> needed = deviceNeeded(node, input);
    return isComputed(value) && needed && needed != placed_.values[value].device;
  }

  bool lacksTransfers() const {
    for (const PlacedNode& node : placed_.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (liesElsewhere(node, i)) return true;
      }
    }
    return false;
  }

  void addTransfers() {
    std::vector<PlacedNode> nodes;
    nodes.reserve(placed_.nodes.size());
    Values moved(placed_.values.size(), kNoValue);
    for (PlacedNode& node : placed_.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (!liesElsewhere(node, i)) continue;
        ValueId& input = node.inputs[i];
        if (moved[input] == kNoValue) {
          nodes.push_back(transferOf(input, *deviceNeeded(node, i)));
          moved[input] = nodes.back().outputs[0];
        }
        input = moved[input];
      }
      nodes.push_back(std::move(node));
    }
    placed_.nodes = std::move(nodes);
    link();
  }

  PlacedNode transferOf(ValueId value, Device to) {
    const bool dynamic = placed_.values[value].dynamic;
    const ValueId arrived = placed_.graph.addValue(placed_.info(value));
    placed_.values.push_back({.device = to, .dynamic = dynamic});
    PlacedNode transfer{{ops::Transfer{}, {value}, {arrived}, {}}, Device::Cuda, placed_.precision};
    transfer.support = supportFor(transfer);
    transfer.dynamic = dynamic;
    return transfer;
  }

  PlacedGraph& placed_;
  const Compilation& compilation_;
};

}  // namespace

PlacedGraph place(Graph graph, const std::vector<InputPlace>& inputs,
                  const Compilation& compilation) {
  std::vector<Node> nodes = std::move(graph.nodes);
  PlacedGraph placed{std::move(graph)};
  placed.mainDevice = compilation.mainTarget().device();
  if (compilation.gpu != nullptr) {
    placed.precision = floatPrecisionOf(compilation.options.precision);
  }
  placed.values.resize(placed.graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    placed.values[placed.graph.inputs[i].value] = {inputs[i].device, inputs[i].dynamic,
                                                   inputs[i].isShape};
  }
  Placer(placed, compilation).run(std::move(nodes));
  return placed;
}

}  // namespace saker
