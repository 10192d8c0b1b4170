// Joins op cases into one engine file for ../released/, which later releases must keep opening.
//
//   record_engine_file FILE.saker CASES...
//
// It takes the smallest cases that between them use every op, and small ones for as many attribute
// values as they have. Each input NAME gets a constant "given NAME", and each output a constant
// "expected NAME" with the values of the runtime that the case came from.
#include <algorithm>
#include <cstdio>

#include "../affine_layer.hpp"
#include "../nested_nodes.hpp"
#include "cases/case_folder.hpp"
#include "compile/int8.hpp"
#include "engine_file/engine_file.hpp"
#include "graph/builder.hpp"

namespace saker::test {
namespace {

constexpr size_t kSmallCaseBytes = 4000;

struct Part {
  std::string name;
  Case source;
  size_t bytes = 0;
};

Part loadPart(const std::filesystem::path& folder) {
  Part part{folder.filename(), loadCase(folder)};
  part.bytes = encodeEngineFile({part.source.graph}).size();
  const DataSet& data = part.source.dataSets.front();
  for (const HostTensor& input : data.inputs) part.bytes += input.bytes();
  for (const HostTensor& output : data.expected) part.bytes += output.bytes();
  return part;
}

// Whether it has an op that is not in `seen` or, if small, a function or an attribute's value.
bool addsSomething(const Part& part, std::set<std::string>& seen) {
  std::set<std::string> names;
  std::set<std::string> values;
  for (const Node* node : nestedNodes(part.source.graph)) {
    names.emplace(node->op.name());
    if (const auto* elementwise = node->op.as<ops::Elementwise>()) {
      values.insert(elementwise->program.summary());
    } else if (subgraphsOf(node->op).empty()) {
      const std::string key = node->op.key();
      for (size_t start = 0, field = 0; start < key.size(); ++field) {
        const size_t end = key.find(',', start);
        values.insert(text(node->op.name(), " ", field, " ", key.substr(start, end - start)));
        start = end + 1;
      }
    }
  }
  values.insert(names.begin(), names.end());
  if (std::ranges::includes(seen, part.bytes <= kSmallCaseBytes ? values : names)) return false;
  seen.merge(values);
  return true;
}

void shiftLayers(Graph& graph, LayerId first) {
  const auto shifted = [&](Graph subgraph) {
    shiftLayers(subgraph, first);
    return std::make_shared<const Graph>(std::move(subgraph));
  };
  for (Node& node : graph.nodes) {
    for (LayerId& layer : node.layers) layer += first;
    if (const auto* choice = node.op.as<ops::If>()) {
      node.op = ops::If{shifted(*choice->thenBranch), shifted(*choice->elseBranch)};
    } else if (const auto* loop = node.op.as<ops::Loop>()) {
      node.op = ops::Loop{shifted(*loop->body), loop->carried, loop->joined};
    }
  }
}

void append(Graph& whole, const Part& part) {
  Graph graph = part.source.graph;
  shiftLayers(graph, static_cast<LayerId>(whole.layers.size()));
  const auto firstValue = static_cast<ValueId>(whole.values.size());
  const std::string prefix = part.name + "/";
  const auto moved = [&](GraphPort port) {
    port.name = prefix + port.name;
    port.value += firstValue;
    return port;
  };
  whole.values.insert(whole.values.end(), graph.values.begin(), graph.values.end());
  for (Node& node : graph.nodes) {
    for (Values* values : {&node.inputs, &node.outputs}) {
      for (ValueId& value : *values) value += value == kNoValue ? 0 : firstValue;
    }
    whole.nodes.push_back(node);
  }
  for (SourceLayer& layer : graph.layers) {
    for (std::string& output : layer.outputs) output.insert(0, prefix);
    for (std::string& input : layer.inputs) input.insert(0, prefix);
    for (ValueId& weights : layer.weights) weights += firstValue;
    layer.name.insert(0, prefix);
    whole.layers.push_back(layer);
  }
  for (const auto& [name, port] : graph.tensors) whole.tensors[prefix + name] = moved(port);

  Builder builder(whole);
  const auto attach = [&](std::string_view role, const GraphPort& port, const HostTensor& values) {
    builder.nameTensor(text(role, " ", port.name), builder.constant(values), values.type());
  };
  const DataSet& data = part.source.dataSets.front();
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    attach("given", whole.inputs.emplace_back(moved(graph.inputs[i])), data.inputs[i]);
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    attach("expected", whole.outputs.emplace_back(moved(graph.outputs[i])), data.expected[i]);
  }
}

void record(std::span<char*> arguments) {
  require(arguments.size() >= 2, "usage: record_engine_file FILE.saker CASES...");
  std::vector<Part> parts;
  for (const char* root : arguments.subspan(1)) {
    for (const auto& folder : caseFolders(root)) parts.push_back(loadPart(folder));
  }
  std::ranges::stable_sort(parts, {}, &Part::bytes);
  EngineFile file{.precision = Precision::Fp16, .tuning = "of no backend, so to be discarded"};
  std::set<std::string> seen;
  for (const Part& part : parts) {
    if (part.source.options.toleranceFactor > 1 || !addsSomething(part, seen)) continue;
    std::printf("%s: %zu bytes\n", part.name.c_str(), part.bytes);
    append(file.graph, part);
  }
  // One range, to hold that part of the format too.
  const GraphPort& input = file.graph.inputs.back();
  const Shape& shape =
      file.graph.info(file.graph.findTensor("given " + input.name).value).constant.shape();
  file.shapeRanges[input.name] = {Shape(shape.size(), 1), shape, Shape(shape.size(), 9999)};
  // And one of each thing that INT8's section holds.
  Int8Scheme scheme{{{{1, true}, {-2, 3}}}, false, {2}, {{0, true}}};
  scheme.inputRanges.resize(file.graph.inputs.size(), {-4, 5});
  scheme.outputRanges.resize(file.graph.outputs.size(), {-6, 7});
  scheme.means[1] = HostTensor::of<float>({2}, {8, 9});
  file.int8 = std::make_shared<const Int8Scheme>(scheme);
  writeEngineFile(arguments[0], file);
}

}  // namespace
}  // namespace saker::test

int main(int argc, char** argv) {
  try {
    saker::test::record({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
