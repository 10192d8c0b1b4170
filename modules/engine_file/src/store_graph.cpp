// Turns a graph into records.
#include "stored_graph.hpp"
#include "stored_ops.hpp"

namespace saker::engine_file {
namespace {

// The stored number of each of a graph's values.
class Numbering {
 public:
  explicit Numbering(const Graph& graph) : numbers_(graph.values.size(), kNoValue) {}

  void add(ValueId value) { numbers_[value] = count_++; }
  ValueId operator[](ValueId value) const { return value == kNoValue ? kNoValue : numbers_[value]; }

 private:
  Values numbers_;
  ValueId count_ = 0;
};

StoredPort storePort(const GraphPort& port, const Numbering& numbers) {
  return {port.name, numbers[port.value], port.storedType, port.declaredShape};
}

// Those that a node reads or a caller can ask for.
Values usedConstants(const Graph& graph) {
  std::vector<bool> used(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) used[input] = true;
    }
  }
  for (const GraphPort& output : graph.outputs) used[output.value] = true;
  for (const auto& [name, port] : graph.tensors) used[port.value] = true;
  for (const SourceLayer& layer : graph.layers) {
    for (const ValueId value : layer.weights) used[value] = true;
  }
  Values constants;
  for (ValueId value = 0; value < std::ssize(used); ++value) {
    if (used[value] && graph.info(value).constant) constants.push_back(value);
  }
  return constants;
}

class Storer {
 public:
  Storer(const Graph& outermost, StoredModel& model) : outermost_(outermost), model_(model) {}

  // Gives the graph's number.
  uint64_t store(const Graph& graph) {
    graph.verify();
    StoredGraph stored;
    Numbering numbers(graph);
    for (const GraphPort& input : graph.inputs) {
      numbers.add(input.value);
      stored.inputs.push_back(storePort(input, numbers));
    }
    for (const ValueId value : usedConstants(graph)) {
      numbers.add(value);
      const HostTensor& constant = graph.info(value).constant;
      stored.constants.push_back({storeData(constant), constant.shape()});
    }
    for (const Node& node : graph.nodes) {
      withContext([&] { return describeLayers(outermost_.layers, node.layers, node.op.name()); },
                  [&] { stored.nodes.push_back(storeNode(graph, node, numbers)); });
    }
    for (const GraphPort& output : graph.outputs)
      stored.outputs.push_back(storePort(output, numbers));
    for (const auto& [name, port] : graph.tensors) {
      stored.tensors.push_back(storePort(port, numbers));
    }
    if (&graph == &outermost_) storeLayers(numbers);
    model_.graphs.push_back(std::move(stored));
    return model_.graphs.size() - 1;
  }

 private:
  void storeLayers(const Numbering& numbers) {
    for (const SourceLayer& layer : outermost_.layers) {
      Values weights;
      for (const ValueId value : layer.weights) {
        require(static_cast<bool>(outermost_.info(value).constant), "layer '", layer.name,
                "' has no weights yet");
        weights.push_back(numbers[value]);
      }
      model_.layers.push_back({layer.name, layer.type, layer.outputs, layer.inputs, weights});
    }
  }

  int64_t storeData(const HostTensor& constant) {
    const std::string_view bytes(static_cast<const char*>(constant.data()), constant.bytes());
    const auto [entry, isNew] = dataNumbers_.try_emplace(
        {constant.data(), bytes.size(), constant.type()}, std::ssize(model_.data));
    if (isNew) model_.data.push_back({constant.type(), bytes});
    return entry->second;
  }

  StoredNode storeNode(const Graph& graph, const Node& node, Numbering& numbers) {
    const StoredOp* op = findStoredOp(node.op.name());
    require(op != nullptr, "an engine file cannot hold the op ", node.op.name(),
            ", which has no stored form");
    Writer attributes{.storeSubgraph = [this](const Graph& inner) { return store(inner); }};
    op->write(attributes, node.op);
    StoredNode stored{std::string(op->name), std::move(attributes.bytes), {}, {}, node.layers};
    for (const ValueId input : node.inputs) stored.inputs.push_back(numbers[input]);
    for (const ValueId output : node.outputs) {
      numbers.add(output);
      stored.outputs.push_back(graph.info(output).type);
    }
    return stored;
  }

  const Graph& outermost_;
  StoredModel& model_;
  std::map<std::tuple<const void*, size_t, DType>, int64_t> dataNumbers_;
};

}  // namespace

StoredModel storeGraph(const Graph& graph) {
  StoredModel model;
  Storer(graph, model).store(graph);
  return model;
}

}  // namespace saker::engine_file
