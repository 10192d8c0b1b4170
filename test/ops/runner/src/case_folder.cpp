// Loads case folders and judges outputs.
#include "cases/case_folder.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

#include "graph/ops/control.hpp"
#include "import/import.hpp"
#include "support/harness.hpp"

namespace saker::test {
namespace {

using Path = std::filesystem::path;

constexpr double kElementToleranceFactor = 10;

CaseOptions readOptions(const Path& file) {
  CaseOptions options;
  std::ifstream stream(file);
  for (std::string key; stream >> key;) {
    if (key == "fallback") {
      options.expectsFallback = true;
    } else if (key == "sensitive") {
      options.isSensitive = true;
    } else if (key == "float_ports") {
      options.keepsFloatPorts = true;
    } else if (key == "widens") {
      options.mayWiden = true;
    } else if (key == "tolerance") {
      stream >> options.toleranceFactor;
    } else if (key == "distance") {
      stream >> options.distance;
    } else if (std::string label; key == "steps" && stream >> label) {
      stream >> options.steps[label];
    } else {
      require(key == "output", "unknown option '", key, "' in ", file.string());
      stream >> options.outputs.emplace_back();
    }
  }
  return options;
}

Graph readModel(const Path& folder) {
  std::vector<Path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().stem() == "model") files.push_back(entry.path());
  }
  require(files.size() == 1 || files.size() == 2, "expected one or two model files in ",
          folder.string(), ", found ", files.size());
  files.resize(2);
  return importModelFiles(files[0], files[1]);
}

std::vector<HostTensor> readNumbered(const Path& folder, std::string_view prefix) {
  std::vector<HostTensor> tensors;
  while (true) {
    Path file = folder / text(prefix, tensors.size(), ".pb");
    if (!exists(file) && !exists(file.replace_extension(".npy"))) return tensors;
    tensors.push_back(readTensorFile(file));
  }
}

std::string firstWrongInteger(const Ints& found, const Ints& expected) {
  const auto [ours, theirs] = std::ranges::mismatch(found, expected);
  if (ours == found.end()) return {};
  return text("element ", ours - found.begin(), " is ", *ours, ", expected ", *theirs);
}

std::string firstWrongFloat(const std::vector<double>& found, const std::vector<double>& expected,
                            double tolerance) {
  double squares = 0;
  for (const double value : expected) squares += std::isfinite(value) ? value * value : 0;
  const double typical = std::max(std::sqrt(squares / static_cast<double>(expected.size())), 1e-3);
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] == expected[i] || (std::isnan(found[i]) && std::isnan(expected[i]))) continue;
    const double error = std::abs(found[i] - expected[i]) / (std::abs(expected[i]) + typical);
    if (error <= tolerance) continue;
    return text("element ", i, " is ", found[i], ", expected ", expected[i]);
  }
  return {};
}

}  // namespace

std::vector<Path> caseFolders(const Path& root) {
  std::vector<Path> folders;
  if (!is_directory(root)) return folders;
  for (const auto& entry : std::filesystem::directory_iterator(root)) {
    if (entry.is_directory()) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

Case loadCase(const Path& folder) {
  Case loaded{readModel(folder), {}, readOptions(folder / "options.txt")};
  if (!loaded.options.outputs.empty()) {
    std::vector<GraphPort> ports;
    for (const std::string& name : loaded.options.outputs) {
      ports.push_back(loaded.graph.findTensor(name));
    }
    loaded.graph.outputs = ports;
  }
  for (const Path& data : caseFolders(folder)) {
    loaded.dataSets.push_back({readNumbered(data, "input_"), readNumbered(data, "output_")});
  }
  require(!loaded.dataSets.empty(), "no data sets in ", folder.string());
  return loaded;
}

void storePortsAsHalf(Case& testCase) {
  const auto narrow = [](GraphPort& port) {
    if (port.storedType == DType::Float32) port.storedType = DType::Float16;
  };
  Graph& graph = testCase.graph;
  std::ranges::for_each(graph.inputs, narrow);
  std::ranges::for_each(graph.outputs, narrow);
  for (auto& [name, port] : graph.tensors) narrow(port);
  for (DataSet& data : testCase.dataSets) {
    for (std::vector<HostTensor>* tensors : {&data.inputs, &data.expected}) {
      for (HostTensor& tensor : *tensors) {
        if (tensor.type() == DType::Float32) tensor = tensor.converted(DType::Float16);
      }
    }
  }
}

std::optional<std::vector<HostTensor>> evaluateNodeByNode(const Graph& graph,
                                                          const std::vector<HostTensor>& inputs,
                                                          Evaluator evaluate) {
  require(inputs.size() == graph.inputs.size(), "expected ", graph.inputs.size(), " inputs, found ",
          inputs.size());
  Graph known = graph;
  for (size_t i = 0; i < inputs.size(); ++i) {
    TensorInfo& info = known.values[graph.inputs[i].value];
    info = TensorInfo::of(inputs[i].converted(info.type));
  }
  for (const Node& node : graph.nodes) {
    if (node.op.is<ops::If>() || node.op.is<ops::Loop>()) return {};
    std::vector<HostTensor> operands;
    for (const ValueId value : node.inputs) {
      operands.push_back(value == kNoValue ? HostTensor() : known.info(value).constant);
    }
    std::vector<HostTensor> results;
    for (const TensorInfo& info : node.op.infer(known.infos(node.inputs), node.outputs.size())) {
      if (!info.isStatic()) return {};
      results.emplace_back(info.type, *info.shape);
    }
    evaluate(node.op, operands, results);
    for (size_t i = 0; i < results.size(); ++i) {
      known.values[node.outputs[i]] = TensorInfo::of(results[i]);
    }
  }
  std::vector<HostTensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const GraphPort& port : graph.outputs) {
    outputs.push_back(known.info(port.value).constant.converted(port.storedType));
  }
  return outputs;
}

std::string differenceBetween(const HostTensor& found, const HostTensor& expected,
                              double tolerance) {
  if (found.type() != expected.type() || found.shape() != expected.shape()) {
    return text("found ", found.type(), " ", found.shape(), ", expected ", expected.type(), " ",
                expected.shape());
  }
  if (!isFloat(expected.type())) return firstWrongInteger(found.toInts(), expected.toInts());
  const double error = relativeError(found, expected);
  const std::string element =
      firstWrongFloat(found.toDoubles(), expected.toDoubles(), kElementToleranceFactor * tolerance);
  if (error <= tolerance && element.empty()) return {};
  return text("in ", expected.shape(), " the relative error is ", error, " of ", tolerance,
              " allowed", element.empty() ? "" : "; ", element);
}

}  // namespace saker::test
