// A model's names, and what the compiler makes of the options for it.
#include "inference/loaded_model.hpp"

#include <algorithm>

namespace saker {
namespace {

void nameLayersAfterOutputs(Graph& graph) {
  std::set<std::string> taken;
  for (const SourceLayer& layer : graph.layers) taken.insert(layer.name);
  for (const GraphPort& output : graph.outputs) {
    if (!taken.insert(output.name).second) continue;
    graph.layers.push_back({output.name, "Identity", {output.name}, {output.name}});
  }
}

bool hasLayer(const Graph& graph, const std::string& name) {
  return std::ranges::count(graph.layers, name, &SourceLayer::name) > 0;
}

}  // namespace

LoadedModel::LoadedModel(Graph imported) {
  nameLayersAfterOutputs(imported);
  setGraph(std::make_shared<const Graph>(std::move(imported)));
}

void LoadedModel::setGraph(std::shared_ptr<const Graph> other) {
  graph = std::move(other);
  outputNames.clear();
  for (const GraphPort& output : graph->outputs) outputNames.push_back(output.name);
}

size_t LoadedModel::inputIndex(std::string_view name) const {
  const std::vector<GraphPort>& ports = graph->inputs;
  require(!ports.empty(), "the network has no inputs");
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name == name) return i;
  }
  std::string known;
  for (const GraphPort& port : ports) known += text(known.empty() ? "'" : ", '", port.name, "'");
  fail("no input is named '", name, "'; the inputs are ", known);
}

const std::string& LoadedModel::computingLayer(const std::string& name) const {
  const auto output = std::ranges::find(graph->outputs, name, &GraphPort::name);
  if (output == graph->outputs.end()) return name;
  for (const SourceLayer& layer : graph->layers) {
    for (const std::string& tensor : layer.outputs) {
      if (graph->findTensor(tensor).value == output->value) return layer.name;
    }
  }
  return name;
}

CompileOptions compileOptionsFor(const LoadedModel& model, const Options& options) {
  const Graph& graph = *model.graph;
  require(options.minSegmentSize >= 1, "the minimum segment size must be at least 1, found ",
          options.minSegmentSize);
  CompileOptions result{.precision = options.precision.value_or(model.precision),
                        .fusion = options.fusion,
                        .allowFallback = options.allowFallback,
                        .minSegmentSize = options.minSegmentSize,
                        .workspaceLimit = options.workspaceLimit,
                        .int8 = model.scales};
  for (const auto* ranges : {&model.shapeRanges, &options.shapeRanges}) {
    for (const auto& [input, range] : *ranges) {
      checkShapeRange(graph, input,
                      result.shapeRanges[input] = {range.min, range.optimal, range.max});
    }
  }
  for (const std::string& layer : options.layersOnCpu) {
    require(hasLayer(graph, layer), "cannot force '", layer,
            "' to the CPU: no layer has that name");
    result.forcedToCpu.insert(model.computingLayer(layer));
  }
  for (const auto& [layer, precision] : options.layerPrecisions) {
    require(hasLayer(graph, layer), "cannot pin '", layer, "': no layer has that name");
    const auto toInt8 = precision == LayerPrecision::Automatic
                            ? std::nullopt
                            : std::optional(precision == LayerPrecision::Int8);
    pinLayer(result, graph, model.computingLayer(layer), toInt8);
  }
  return result;
}

std::vector<Port> publicPorts(const std::vector<GraphPort>& ports) {
  std::vector<Port> result;
  result.reserve(ports.size());
  for (const GraphPort& port : ports) {
    result.push_back({port.name, port.storedType, port.declaredShape.value_or(Shape())});
  }
  return result;
}

std::optional<Shape> defaultShape(const GraphPort& input) {
  std::optional<Shape> shape = input.declaredShape;
  if (shape && !shape->empty() && shape->front() == kUnknown) shape->front() = 1;
  return shape && isKnown(*shape) ? shape : std::nullopt;
}

void checkInputType(const GraphPort& input, DType type) {
  require(computedAs(type) == computedAs(input.storedType), "input '", input.name, "' takes ",
          input.storedType, ", but the tensor holds ", type);
}

}  // namespace saker
