// Brings a Net's network up to date with its edits.
#include "net_impl.hpp"

#include "compile/int8.hpp"
#include "graph_edits.hpp"

namespace saker::dnn {
namespace {

Graph withLayersForOutputs(Graph graph) {
  nameLayersAfterOutputs(graph);
  return graph;
}

bool ranksHaveChanged(const GraphEditor& editor, const Network& network) {
  const std::vector<GraphPort>& ports = network.graph().inputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!editor.takesAnyRank(i)) continue;
    const std::optional<Shape> given = network.inputShape(i);
    if (given && given->size() != ports[i].declaredShape->size()) return true;
  }
  return false;
}

// Its ranges were measured on other weights, or for other outputs.
void dropCalibration(NetSettings& settings) {
  std::shared_ptr<const Int8Scheme>& scheme = settings.options.int8;
  if (scheme) scheme = std::make_shared<const Int8Scheme>(Int8Scheme{.pinned = scheme->pinned});
}

}  // namespace

Net::Impl::Impl(Graph graph)
    : network(withLayersForOutputs(std::move(graph))), editor(network.sharedGraph()) {}

void Net::Impl::requireLayers() const {
  require(editor.lastId() > 0,
          "the Net is empty: read a model into it with readNet, or add layers");
}

GraphEditor::InputShapes Net::Impl::inputShapes() const {
  GraphEditor::InputShapes shapes(network.graph().inputs.size());
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = network.inputShape(i);
  return shapes;
}

Network& Net::Impl::current() {
  const std::lock_guard lock(editing);
  handles.adoptChanges(editor);
  if (isOutline || networksRevision != editor.revision() || ranksHaveChanged(editor, network)) {
    network.replaceGraph(editor.build(inputShapes()));
    networksRevision = editor.revision();
    isOutline = false;
    if (networksLayerRevision != editor.layerRevision()) change(dropCalibration);
    networksLayerRevision = editor.layerRevision();
  }
  return network;
}

Network& Net::Impl::loaded() {
  requireLayers();
  current();
  const std::lock_guard lock(editing);
  handles.endLoans();
  return network;
}

Network& Net::Impl::withInputs() {
  const std::lock_guard lock(editing);
  if (networksRevision != editor.revision()) {
    network.replaceGraph(editor.outline());
    networksRevision = editor.revision();
    isOutline = true;
  }
  if (network.graph().inputs.empty()) requireLayers();
  return network;
}

}  // namespace saker::dnn
