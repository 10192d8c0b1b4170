// Builds a graph from records, checking each as an importer would.
#include "core/limits.hpp"
#include "graph/builder.hpp"
#include "stored_graph.hpp"
#include "stored_ops.hpp"

namespace saker::engine_file {
namespace {

void checkIndex(int64_t index, size_t count, std::string_view what) {
  require(index >= 0 && std::cmp_less(index, count), "expected the number of one of ", count, " ",
          what, ", found ", index);
}

HostTensor restoreData(const StoredData& data) {
  require(!isStorageOnly(data.type), "a constant cannot be of ", data.type);
  const auto count = static_cast<int64_t>(data.bytes.size() / sizeOf(data.type));
  return HostTensor::fromBytes(data.type, {count}, data.bytes.data(), data.bytes.size());
}

GraphPort restorePort(const Graph& graph, const StoredPort& port) {
  checkIndex(port.value, graph.values.size(), "values");
  const DType type = graph.info(port.value).type;
  require(computedAs(port.type) == type, "the tensor '", port.name, "' is declared as ", port.type,
          " but is computed as ", type);
  if (port.declaredShape) elementCount(*port.declaredShape);  // fails on impossible sizes
  return {port.name, port.value, port.type, port.declaredShape};
}

void restoreInputs(Graph& graph, const std::vector<StoredPort>& inputs) {
  for (const StoredPort& input : inputs) {
    const ValueId value = Builder(graph).addInput(input.name, input.type, input.declaredShape);
    require(restorePort(graph, input).value == value, "the input '", input.name,
            "' is out of order");
  }
  graph.tensors.clear();  // a later tensor may have taken an input's name
}

void requireNamed(const Graph& graph, const std::string& name) {
  require(graph.tensors.contains(name), "no tensor has the name '", name, "' of an output");
}

void restoreNames(Graph& graph, const StoredGraph& stored) {
  for (const StoredPort& tensor : stored.tensors) {
    require(graph.tensors.emplace(tensor.name, restorePort(graph, tensor)).second,
            "two tensors are named '", tensor.name, "'");
  }
  for (const StoredPort& output : stored.outputs) {
    requireNamed(graph, output.name);
    graph.outputs.push_back(restorePort(graph, output));
  }
}

class Restorer {
 public:
  explicit Restorer(const StoredModel& model) : model_(model), isTaken_(model.graphs.size()) {
    for (const StoredData& data : model.data) data_.push_back(restoreData(data));
    for (const StoredLayer& layer : model.layers) {
      layers_.push_back({layer.name, layer.type, layer.outputs, layer.inputs, layer.weights});
    }
  }

  Graph restoreOutermost() {
    require(!model_.graphs.empty(), "there is no graph");
    Graph graph = restore(model_.graphs.size() - 1, 0);
    for (const SourceLayer& layer : layers_) {
      for (const std::string& name : layer.outputs) requireNamed(graph, name);
      for (const std::string& name : layer.inputs) requireNamed(graph, name);
      for (const ValueId value : layer.weights) {
        checkIndex(value, graph.values.size(), "values");
        require(static_cast<bool>(graph.info(value).constant), "the weights of layer '", layer.name,
                "' are not constant");
      }
    }
    graph.layers = std::move(layers_);
    return graph;
  }

 private:
  Graph restore(uint64_t number, int depth) {
    require(depth <= limits::kNesting, "subgraphs nest more than ", limits::kNesting, " deep");
    // A graph with two users could make a small file expand without bound.
    require(number < isTaken_.size() && !isTaken_[number], "graph ", number,
            " is missing or used twice");
    isTaken_[number] = true;

    const StoredGraph& stored = model_.graphs[number];
    Graph graph;
    restoreInputs(graph, stored.inputs);
    for (const StoredConstant& constant : stored.constants) {
      checkIndex(constant.data, data_.size(), "blocks of data");
      Builder(graph).constant(data_[constant.data].reshaped(constant.shape));
    }
    for (const StoredNode& node : stored.nodes) {
      withContext([&] { return describeLayers(layers_, node.layers, node.op); },
                  [&] { restoreNode(graph, node, depth); });
    }
    restoreNames(graph, stored);
    return graph;
  }

  Op restoreOp(const StoredNode& node, int depth) {
    const StoredOp* stored = findStoredOp(node.op);
    if (stored == nullptr) failAsNewer(text("the op '", node.op, "'"));
    const size_t outputs = node.outputs.size();
    require(outputs >= stored->leastOutputs && outputs <= stored->mostOutputs, node.op,
            " cannot have ", outputs, " outputs");
    Reader attributes(node.attributes);
    attributes.takeSubgraph = [&](uint64_t number) {
      return std::make_shared<const Graph>(restore(number, depth + 1));
    };
    Op op = stored->read(attributes);
    attributes.expectEnd();
    return op;
  }

  void restoreNode(Graph& graph, const StoredNode& node, int depth) {
    for (const LayerId layer : node.layers) checkIndex(layer, layers_.size(), "layers");
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) checkIndex(input, graph.values.size(), "earlier values");
    }
    const Op op = restoreOp(node, depth);
    checkStoredNode(op, graph.infos(node.inputs), node.outputs.size());

    Builder builder(graph);
    builder.setLayers(node.layers);
    const Values outputs = builder.addMany(op, node.inputs, node.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      require(builder.type(outputs[i]) == node.outputs[i], "output ", i, " is computed as ",
              builder.type(outputs[i]), ", but is stored with ", node.outputs[i]);
    }
  }

  const StoredModel& model_;
  std::vector<bool> isTaken_;  // by graph
  std::vector<HostTensor> data_;
  std::vector<SourceLayer> layers_;
};

}  // namespace

Graph restoreGraph(const StoredModel& model) { return Restorer(model).restoreOutermost(); }

}  // namespace saker::engine_file
