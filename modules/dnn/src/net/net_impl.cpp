// Brings a Net's model up to date with its edits.
#include "net/net_impl.hpp"

#include <utility>

namespace saker::dnn {
namespace {

bool ranksHaveChanged(const GraphEditor& editor, const Graph& graph, const NetInputs& inputs) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (!editor.takesAnyRank(i)) continue;
    const std::optional<Shape> given = inputs.shapeOf(i);
    if (given && given->size() != graph.inputs[i].declaredShape->size()) return true;
  }
  return false;
}

}  // namespace

Net::Impl::Impl(LoadedModel loadedModel)
    : model(std::move(loadedModel)),
      options{.device = Device::Cpu,
              .precision = model.precision,
              .shapeRanges = std::exchange(model.shapeRanges, {})},
      preferences{.tf32 = model.precision == Precision::Tf32, .int8 = isQuantized(model.precision)},
      editor(model.graph) {
  inputs.resize(graph().inputs.size());
}

Net::Impl::Impl(const Impl& other)
    : model(other.model),
      options(other.options),
      preferences(other.preferences),
      editor(other.editor),
      turns(other.turns),
      graphsRevision_(other.graphsRevision_),
      graphsLayerRevision_(other.graphsLayerRevision_),
      isOutline_(other.isOutline_),
      earlierEngines_(other.earlierEngines_),
      shared_(other.shared_) {
  inputs.resize(graph().inputs.size());
}

Net::Impl::~Impl() { leaveParentsRunner(); }

const std::string& Net::Impl::orLastOutput(const std::string& name) const {
  if (!name.empty()) return name;
  require(!model.outputNames.empty(), "the model declares no output: name one");
  return model.outputNames.back();
}

size_t Net::Impl::inputIndex(std::string_view name) const {
  return name.empty() && !graph().inputs.empty() ? 0 : model.inputIndex(name);
}

void Net::Impl::requireLayers() const {
  require(editor.lastId() > 0,
          "the Net is empty: read a model into it with readNet, or add layers");
}

GraphEditor::InputShapes Net::Impl::inputShapes() const {
  GraphEditor::InputShapes shapes(graph().inputs.size());
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = inputs.shapeOf(i);
  return shapes;
}

const Shape* Net::Impl::largestShape(size_t input) const {
  const auto range = options.shapeRanges.find(graph().inputs[input].name);
  return range != options.shapeRanges.end() ? &range->second.max : nullptr;
}

void Net::Impl::replaceGraph(std::shared_ptr<const Graph> other) {
  dropEngine();
  const auto ranges = std::exchange(options.shapeRanges, {});
  for (size_t i = 0; i < std::min(graph().inputs.size(), other->inputs.size()); ++i) {
    const auto range = ranges.find(graph().inputs[i].name);
    if (range != ranges.end()) options.shapeRanges[other->inputs[i].name] = range->second;
  }
  model.setGraph(std::move(other));
  inputs.resize(graph().inputs.size());
  graphsRevision_ = editor.revision();
}

Net::Impl& Net::Impl::current() {
  const std::lock_guard lock(editing);
  handles.adoptChanges(editor);
  if (isOutline_ || graphsRevision_ != editor.revision() ||
      ranksHaveChanged(editor, graph(), inputs)) {
    replaceGraph(editor.build(inputShapes()));
    isOutline_ = false;
    // The scales were measured on other weights, or for other outputs.
    if (model.scales && graphsLayerRevision_ != editor.layerRevision()) {
      model.scales = std::make_shared<const Int8Scheme>(Int8Scheme{.pinned = model.scales->pinned});
    }
    graphsLayerRevision_ = editor.layerRevision();
  }
  return *this;
}

Net::Impl& Net::Impl::loaded() {
  requireLayers();
  current();
  const std::lock_guard lock(editing);
  handles.endLoans();
  return *this;
}

Net::Impl& Net::Impl::withInputs() {
  const std::lock_guard lock(editing);
  if (graphsRevision_ != editor.revision()) {
    replaceGraph(editor.outline());
    isOutline_ = true;
  }
  if (graph().inputs.empty()) requireLayers();
  return *this;
}

}  // namespace saker::dnn
