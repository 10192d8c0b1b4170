// The compiler's stages, from a model's graph to a plan.
#include <algorithm>
#include <utility>

#include "compile/baked_sizes.hpp"
#include "compile/int8.hpp"
#include "durations.hpp"
#include "graph/ops/quantized.hpp"
#include "int8/int8_passes.hpp"
#include "placed_graph.hpp"

namespace saker {
namespace {

std::vector<bool> neededValues(const Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const GraphPort& output : graph.outputs) needed[output.value] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto isNeeded = [&](ValueId value) { return needed[value]; };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), isNeeded)) continue;
    for (const ValueId input : node->inputs) {
      if (input != kNoValue) needed[input] = true;
    }
  }
  return needed;
}

void checkInput(const GraphPort& port, const TensorInfo& info, const InputSpec& given) {
  require(computedAs(given.type) == info.type, "input '", port.name, "' is ", given.type,
          ", expected ", port.storedType);
  require(isKnown(given.shape), "input '", port.name, "' has the shape ", given.shape);
  if (port.declaredShape) {
    require(given.shape.size() == port.declaredShape->size(), "input '", port.name,
            "' has the shape ", given.shape, ", expected ", *port.declaredShape);
  }
}

// Other sizes than the declared ones are allowed, but they are the likely cause of an error.
std::string describeDeviations(const Graph& graph,
                               std::span<const std::optional<InputSpec>> inputs) {
  std::string notes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const GraphPort& port = graph.inputs[i];
    if (!inputs[i] || !port.declaredShape) continue;
    const Shape& given = inputs[i]->shape;
    if (std::equal(given.begin(), given.end(), port.declaredShape->begin(),
                   port.declaredShape->end(), mayEqual)) {
      continue;
    }
    notes += text("input '", port.name, "' has the shape ", given, " where the model declares ",
                  *port.declaredShape, ": ");
  }
  return notes;
}

void checkForcedLayers(const Compilation& compilation) {
  for (const std::string& name : compilation.options.forcedToCpu) {
    const auto isNamed = [&](const SourceLayer& layer) { return layer.name == name; };
    require(std::any_of(compilation.layers->begin(), compilation.layers->end(), isNamed),
            "cannot force '", name, "' to the CPU: no layer has that name");
  }
}

// A layer may be several nodes, and is listed once.
void settleFallbacks(Plan& plan, const CompileOptions& options) {
  std::set<std::string> seen;
  std::erase_if(plan.fallbacks, [&](const Fallback& f) { return !seen.insert(f.layer).second; });
  if (options.allowFallback) return;
  std::string refused;
  for (const auto& [layer, type, reason] : plan.fallbacks) {
    if (reason == kForcedReason || reason == kIslandReason) continue;
    refused += text("\n  layer '", layer, "' (", type, "): ", reason);
  }
  require(refused.empty(), "fallback to the CPU is off, and CUDA does not take", refused);
}

bool maySpareLayers(const Graph& graph, const Compilation& compilation) {
  return compilation.gpu != nullptr && compilation.quantizesAllLayers() &&
         compilation.options.fusion && !int8::hasConversions(graph) &&
         !compilation.options.int8->pinsToEightBits();
}

// Eight bits cost steps that convert, and the fusions of FP16. So a plan is also made with them in
// its large layers only, which is kept if it is faster. Wide layers and regions have no say, so
// that all plans for these shapes quantise alike. The rounded weights of both stay in `folded`, or
// each new shape would round them again.
Plan planFasterInt8(const Graph& graph, const std::vector<InputPlace>& inputs,
                    Compilation& compilation) {
  constexpr double kMostShare = 0.99;
  constexpr double kShortestRace = 30 * kStepLatency;  // a smaller plan has little to lose
  const FoldingBudget budget = compilation.foldingBudget;
  const auto planned = [&](bool spares) {
    compilation.foldingBudget = budget;
    compilation.sparesSmallLayers = spares;
    return planGraph(graph, inputs, compilation);
  };
  WideLayers wide = std::exchange(compilation.wide, {});
  const bool joinsLayers = std::exchange(compilation.joinsLayers, true);
  Plan plan = planned(false);
  bool spares = false;
  if (const double duration = durationOf(plan); duration > kShortestRace) {
    Plan spared = planned(true);
    spares = durationOf(spared) < kMostShare * duration;
    if (spares) plan = std::move(spared);
  }
  compilation.wide = std::move(wide);
  compilation.joinsLayers = joinsLayers;
  return joinsLayers && compilation.wide.empty() ? std::move(plan) : planned(spares);
}

}  // namespace

bool Compilation::quantizesAllLayers() const {
  return options.precision == Precision::Int8 && options.int8 && options.int8->isCalibrated() &&
         !sparesSmallLayers;
}

bool Compilation::isForcedToCpu(const Node& node) const {
  if (gpu == nullptr || options.forcedToCpu.empty()) return false;
  return std::any_of(node.layers.begin(), node.layers.end(), [&](LayerId layer) {
    return options.forcedToCpu.contains(layers->at(layer).name);
  });
}

Precision Compilation::precisionOf(const Node& node) const {
  if (gpu == nullptr) return Precision::Fp32;
  const Precision precision = floatPrecisionOf(options.precision);
  // Only FP16 has kernels that take float data for it.
  const bool staysHalf = node.op.is<ops::QuantizedConv>();
  if (staysHalf || !hasSixteenBits(precision) || wide.reasonFor(node.layers).empty())
    return precision;
  return options.gpuHasBf16() && wide.suitBf16(node.layers) ? Precision::Bf16 : Precision::Fp32;
}

std::string Compilation::describe(const Node& node) const {
  return describeLayers(*layers, node.layers, node.op.name());
}

void checkShapeRange(const Graph& graph, const std::string& input, const ShapeRange& range) {
  const auto port = std::ranges::find(graph.inputs, input, &GraphPort::name);
  require(port != graph.inputs.end(), "a shape range names '", input, "', which is no input");
  const auto& [min, optimal, max] = range;
  const size_t rank = port->declaredShape.value_or(optimal).size();
  bool inOrder = min.size() == rank && optimal.size() == rank && max.size() == rank;
  for (size_t axis = 0; inOrder && axis < rank; ++axis) {
    inOrder = min[axis] >= 1 && min[axis] <= optimal[axis] && optimal[axis] <= max[axis];
  }
  require(inOrder, "the range of input '", input, "' needs three shapes of ", rank,
          " axes with 1 <= min <= optimal <= max, found ", min, ", ", optimal, " and ", max);
}

Graph specialize(const Graph& graph, std::span<const std::optional<InputSpec>> inputs,
                 const std::vector<std::string>& outputs) {
  require(inputs.size() == graph.inputs.size(), "the model has ", graph.inputs.size(),
          " inputs, found ", inputs.size());
  Graph result{graph.values, graph.nodes, graph.inputs};
  // A declared output keeps its declared type, even if an inner tensor has its name too.
  std::map<std::string_view, const GraphPort*> declared;
  for (const GraphPort& port : graph.outputs) declared.emplace(port.name, &port);
  for (const std::string& name : outputs) {
    const auto found = declared.find(name);
    result.outputs.push_back(found != declared.end() ? *found->second : graph.findTensor(name));
  }
  const std::vector<bool> needed = neededValues(result);
  std::erase_if(result.nodes, [&](const Node& node) {
    return std::none_of(node.outputs.begin(), node.outputs.end(),
                        [&](ValueId output) { return needed[output]; });
  });
  for (size_t i = 0; i < inputs.size(); ++i) {
    GraphPort& port = result.inputs[i];
    TensorInfo& info = result.values[port.value];
    if (!needed[port.value]) {
      info.shape.reset();
      continue;
    }
    require(inputs[i].has_value(), "input '", port.name, "' is not set",
            port.declaredShape ? text("; it is declared as ", *port.declaredShape) : "");
    checkInput(port, info, *inputs[i]);
    port.storedType = inputs[i]->type;
    info.shape = inputs[i]->shape;
  }
  return result;
}

Plan planGraph(Graph graph, const std::vector<InputPlace>& inputs, Compilation& compilation) {
  optimize(graph, compilation);
  PlacedGraph placed = place(std::move(graph), inputs, compilation);
  for (const InputPlace& input : inputs) placed.inputStrides.push_back(input.strides);
  chooseStoredTypes(placed);
  Plan plan = lower(placed, compilation);
  roundFilters(plan, compilation);
  planMemory(plan);
  return plan;
}

Plan compile(const Graph& graph, std::span<const std::optional<InputSpec>> inputs,
             const std::vector<std::string>& outputs, Compilation& compilation) {
  checkForcedLayers(compilation);
  checkInt8Scales(graph, compilation.options);
  compilation.foldingBudget.allowForWeightsOf(graph);
  if (compilation.gpu != nullptr &&
      hasSixteenBits(floatPrecisionOf(compilation.options.precision))) {
    compilation.wide.add(layersAtRisk(graph));
  }
  Graph specialized = specialize(graph, inputs, outputs);
  std::vector<InputPlace> places(inputs.size(), {compilation.mainTarget().device()});
  std::vector<std::optional<Shape>> shapes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) places[i].strides = inputs[i]->strides;
    shapes.push_back(specialized.info(specialized.inputs[i].value).shape);
  }
  Plan plan;
  try {
    checkBakedSizes(specialized, graph.layers, shapes, compilation.folder);
    plan = maySpareLayers(specialized, compilation)
               ? planFasterInt8(specialized, places, compilation)
               : planGraph(std::move(specialized), places, compilation);
  } catch (const std::exception& error) {
    fail(describeDeviations(graph, inputs), error.what());
  }
  settleFallbacks(plan, compilation.options);
  if (isQuantized(compilation.options.precision)) plan.precision = compilation.options.precision;
  return plan;
}

}  // namespace saker
