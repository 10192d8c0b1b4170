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

bool ranksHaveChanged(const Blueprint& blueprint, const Network& network) {
  const std::vector<saker::Port>& ports = network.graph().inputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!blueprint.takesAnyRank(i)) continue;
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
    : network(withLayersForOutputs(std::move(graph))), blueprint(network.sharedGraph()) {}

void Net::Impl::requireLayers() const {
  require(blueprint.lastId() > 0,
          "the Net is empty: read a model into it with readNet, or add layers");
}

Blueprint::InputShapes Net::Impl::inputShapes() const {
  Blueprint::InputShapes shapes(network.graph().inputs.size());
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = network.inputShape(i);
  return shapes;
}

Network& Net::Impl::current() {
  const std::lock_guard lock(editing);
  handles.adoptChanges(blueprint);
  if (isOutline || networksRevision != blueprint.revision() ||
      ranksHaveChanged(blueprint, network)) {
    network.replaceGraph(blueprint.build(inputShapes()));
    networksRevision = blueprint.revision();
    isOutline = false;
    if (networksLayerRevision != blueprint.layerRevision()) change(dropCalibration);
    networksLayerRevision = blueprint.layerRevision();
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
  if (networksRevision != blueprint.revision()) {
    network.replaceGraph(blueprint.outline());
    networksRevision = blueprint.revision();
    isOutline = true;
  }
  if (network.graph().inputs.empty()) requireLayers();
  return network;
}

}  // namespace saker::dnn
