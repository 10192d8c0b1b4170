// A model with inputs and expected outputs, in a folder laid out as ONNX's own node tests are:
//
//   model.onnx                 or model.* of another format, one file or two
//   test_data_set_N/           input_N and output_N, each a .pb or a .npy file
//   options.txt                optional; a line for each field of CaseOptions that is set
#pragma once

#include <filesystem>

#include "runtime/engine_impl.hpp"

namespace saker::test {

struct CaseOptions {
  bool expectsFallback = false;      // "fallback": CUDA does not take every layer
  bool isSensitive = false;          // "sensitive": it magnifies rounding
  bool keepsFloatPorts = false;      // "float_ports": the inputs or outputs do not fit in float16
  bool mayWiden = false;             // "widens": an FP16 plan may use float32 for some layers
  double toleranceFactor = 1;        // "tolerance FACTOR"
  double distance = 0;               // "distance ERROR": allowed in any configuration
  std::vector<std::string> outputs;  // "output NAME", for each; none means the declared ones
  std::map<std::string, int64_t> steps;  // "steps LABEL COUNT": how many a CUDA plan has
};

struct DataSet {
  std::vector<HostTensor> inputs;
  std::vector<HostTensor> expected;
};

struct Case {
  Graph graph;
  std::vector<DataSet> dataSets;
  CaseOptions options;
};

// The folders directly under `root`, by name. None if it does not exist.
std::vector<std::filesystem::path> caseFolders(const std::filesystem::path& root);

Case loadCase(const std::filesystem::path& folder);

// Makes the float32 inputs and outputs float16.
void storePortsAsHalf(Case& testCase);

// The declared outputs with no compiler. Nothing if the graph needs the executor:
// for If, Loop and sizes that depend on data.
std::optional<std::vector<HostTensor>> evaluateNodeByNode(const Graph& graph,
                                                          const std::vector<HostTensor>& inputs,
                                                          Evaluator evaluate);

// Empty if the two agree; otherwise how they differ. Integers must be equal. Floats must be within
// the relative `tolerance` as a whole, and each within some times that, so that one wrong element
// cannot hide among many.
std::string differenceBetween(const HostTensor& found, const HostTensor& expected,
                              double tolerance);

}  // namespace saker::test
