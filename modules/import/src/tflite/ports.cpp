// Gives tensors distinct names, and finds those that the file has as NCHW.
#include "tflite/ports.hpp"

#include <algorithm>

#include "import_builder.hpp"
#include "scratch_names.hpp"

namespace saker::tflite {
namespace {

std::vector<std::string> distinctNames(const Subgraph& graph) {
  std::vector<std::string> names(graph.tensors.size());
  ScratchNames taken;
  const auto give = [&](int64_t tensor) {
    std::string& name = names[tensor];
    if (!name.empty()) return;
    name = graph.tensors[tensor].name;
    if (name.empty()) name = text("tensor_", tensor);
    while (!taken->insert(name).second) name += text("_", tensor);
  };
  std::ranges::for_each(graph.inputs, give);
  std::ranges::for_each(graph.outputs, give);
  for (int64_t tensor = 0; tensor < std::ssize(names); ++tensor) give(tensor);
  return names;
}

bool readsAny(const OperatorDef& op, const std::vector<bool>& marked) {
  return std::ranges::any_of(op.inputs,
                             [&](int64_t input) { return input != kNoTensor && marked[input]; });
}

// A model from PyTorch takes [N,3,H,W], and transposes that before its first convolution. So does
// one that permutes a small NHWC tensor, which the sizes tell apart.
bool takesChannelsFirst(const Subgraph& graph) {
  constexpr int64_t kMostColours = 4;
  constexpr int64_t kLeastSide = 8;
  const auto isSide = [](int64_t size) { return size == kUnknown || size >= kLeastSide; };
  std::vector<bool> reached(graph.tensors.size());
  for (const int64_t input : graph.inputs) {
    const Shape& shape = graph.tensors[input].openShape;
    reached[input] = (shape.size() == 4 || shape.size() == 5) && shape[1] > 0 &&
                     shape[1] <= kMostColours && std::all_of(shape.end() - 2, shape.end(), isSide);
  }
  for (const OperatorDef& op : graph.operators) {
    if (!readsAny(op, reached)) continue;
    if (op.type == "TRANSPOSE") return true;
    if (op.type.find("CONV") != std::string::npos) return false;
    for (const int64_t output : op.outputs) reached[output] = true;
  }
  return false;
}

bool movesChannelsFirst(const Subgraph& graph, const OperatorDef& op) {
  if (op.inputs.size() != 2 || op.inputs[1] == kNoTensor) return false;
  const TensorDef& order = graph.tensors[op.inputs[1]];
  return order.shape == Shape{4} && order.isConstant() &&
         storedValues(order).toInts() == toChannelsFirst(4);
}

// The results of a transpose to NCHW, and what is computed from them in their shape.
std::vector<bool> transposedToChannelsFirst(const Subgraph& graph) {
  std::vector<bool> marked(graph.tensors.size());
  for (const OperatorDef& op : graph.operators) {
    if (op.outputs.size() != 1 || op.type.find("CONV") != std::string::npos) continue;
    const auto passesOn = [&](int64_t input) {
      return input != kNoTensor && marked[input] &&
             graph.tensors[input].shape == graph.tensors[op.outputs[0]].shape;
    };
    marked[op.outputs[0]] = op.type == "TRANSPOSE" ? movesChannelsFirst(graph, op)
                                                   : std::ranges::any_of(op.inputs, passesOn);
  }
  return marked;
}

}  // namespace

Ports::Ports(const Subgraph& graph)
    : names_(distinctNames(graph)),
      isChannelsFirst_(takesChannelsFirst(graph) ? std::vector<bool>(graph.tensors.size(), true)
                                                 : transposedToChannelsFirst(graph)),
      hasVolumes_(std::ranges::any_of(
          graph.operators, [](const OperatorDef& op) { return op.type.starts_with("CONV_3D"); })) {}

bool Ports::isMoved(int64_t tensor, int rank) const {
  return !isChannelsFirst_[tensor] && (rank == 4 || (rank == 5 && hasVolumes_));
}

}  // namespace saker::tflite
