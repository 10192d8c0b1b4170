// Look-ups and checks on a graph.
#include "graph/graph.hpp"

#include "core/limits.hpp"

namespace saker {

ValueId Graph::addValue(TensorInfo info) {
  require(std::ssize(values) < limits::kTensors, "the model has more than ", limits::kTensors,
          " tensors");
  values.push_back(std::move(info));
  return static_cast<ValueId>(values.size() - 1);
}

std::vector<const TensorInfo*> Graph::infos(const Values& ids) const {
  std::vector<const TensorInfo*> result;
  result.reserve(ids.size());
  for (const ValueId id : ids) result.push_back(id == kNoValue ? nullptr : &info(id));
  return result;
}

const GraphPort& Graph::findTensor(std::string_view name) const {
  if (const auto found = tensors.find(name); found != tensors.end()) return found->second;
  for (const SourceLayer& layer : layers) {
    if (layer.name == name && !layer.outputs.empty()) return tensors.at(layer.outputs.front());
  }
  std::string known;
  for (const GraphPort& output : outputs)
    known += text(known.empty() ? "'" : ", '", output.name, "'");
  fail("no output, tensor or layer is named '", name, "'; the outputs are ", known);
}

void Graph::verify() const {
  std::vector<bool> written(values.size());
  for (size_t value = 0; value < values.size(); ++value) {
    written[value] = static_cast<bool>(values[value].constant);
  }
  const auto inRange = [&](ValueId value) {
    return value >= 0 && static_cast<size_t>(value) < values.size();
  };
  for (const GraphPort& input : inputs) written.at(input.value) = true;
  for (const Node& node : nodes) {
    for (const ValueId input : node.inputs) {
      require(input == kNoValue || (inRange(input) && written[input]), node.op.name(),
              " reads value ", input, " before it is written");
    }
    for (const ValueId output : node.outputs) {
      require(inRange(output) && !written[output], node.op.name(), " writes value ", output,
              " again");
      written[output] = true;
    }
  }
  for (const GraphPort& output : outputs) {
    require(inRange(output.value) && written[output.value], "nothing writes the output '",
            output.name, "'");
  }
}

std::string describeLayers(const std::vector<SourceLayer>& layers, const std::vector<LayerId>& ids,
                           std::string_view opName) {
  if (ids.empty() || static_cast<size_t>(ids.front()) >= layers.size()) {
    return text("a ", opName, " step");
  }
  const SourceLayer& layer = layers[ids.front()];
  return text("layer '", layer.name, "' (", layer.type, ")");
}

}  // namespace saker
