// Finds what half would spoil before any frame has run.
#include "compile/wide_layers.hpp"

#include <algorithm>

#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"

namespace saker {
namespace {

bool multiplies(const Node& node) { return ops::epilogueOf(node.op) != nullptr; }

bool applies(const Node& node, std::initializer_list<Function> functions) {
  const auto* elementwise = node.op.as<ops::Elementwise>();
  return elementwise != nullptr &&
         std::ranges::any_of(elementwise->program.code, [&](const Instruction& each) {
           return std::ranges::count(functions, each.function) > 0;
         });
}

bool anyMarked(const Values& values, const std::vector<bool>& marks) {
  return std::ranges::any_of(values, [&](ValueId v) { return v != kNoValue && marks[v]; });
}

void markAll(const Values& values, std::vector<bool>& marks) {
  for (const ValueId value : values) {
    if (value != kNoValue) marks[value] = true;
  }
}

// A model that computes in half and goes back to float32 for a layer knows why.
void keepIslands(const Graph& graph, WideLayers& wide) {
  const auto isDeclared = [&](const Node& node, DType type) {
    if (node.layers.empty()) return false;
    const std::vector<std::string>& names = graph.layers[node.layers.front()].outputs;
    const auto tensor = names.empty() ? graph.tensors.end() : graph.tensors.find(names.front());
    return tensor != graph.tensors.end() && tensor->second.storedType == type;
  };
  std::vector<bool> afterHalf(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.op.is<ops::ShapeOf>()) continue;
    const bool follows = anyMarked(node.inputs, afterHalf);
    if (follows || (multiplies(node) && isDeclared(node, DType::Float16))) {
      markAll(node.outputs, afterHalf);
    }
    if (follows && multiplies(node) && isDeclared(node, DType::Float32)) {
      wide.add(node.layers, "the model casts to float32 for it");
    }
  }
}

// Half's error grows with an angle, and that of its sine does not shrink again.
void keepAngles(const Graph& graph, WideLayers& wide) {
  std::vector<bool> isAngle(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool givesAngle = anyMarked(node->outputs, isAngle);
    if (givesAngle && multiplies(*node)) wide.add(node->layers, "its result is an angle");
    const bool passesOn =
        isViewOp(node->op) || node->op.is<ops::Concat>() || node->op.is<ops::Elementwise>();
    if ((givesAngle && passesOn) || applies(*node, {Function::Sin, Function::Cos, Function::Tan})) {
      markAll(node->inputs, isAngle);
    }
  }
}

// Half holds the exponentials of -10 to 11 only. A difference is taken to be from the maximum.
void keepExponentials(const Graph& graph, WideLayers& wide) {
  std::vector<bool> isDifference(graph.values.size());
  std::vector<bool> isExponential(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (applies(node, {Function::Sub})) markAll(node.outputs, isDifference);
    const bool readsOne = anyMarked(node.inputs, isExponential);
    if ((readsOne && isViewOp(node.op)) ||
        (applies(node, {Function::Exp}) && !anyMarked(node.inputs, isDifference))) {
      markAll(node.outputs, isExponential);
    }
    if (readsOne && multiplies(node)) wide.add(node.layers, "it multiplies exponentials");
  }
}

}  // namespace

std::string_view WideLayers::reasonFor(const std::vector<LayerId>& layers) const {
  if (!reasons.empty()) {
    for (const LayerId layer : layers) {
      if (const auto found = reasons.find(layer); found != reasons.end()) return found->second;
    }
  }
  return reasonForAll;
}

bool WideLayers::suitBf16(const std::vector<LayerId>& layers) const {
  return reasonForAll.empty() && std::ranges::all_of(layers, [&](LayerId layer) {
           return inBf16.contains(layer) || !reasons.contains(layer);
         });
}

bool WideLayers::add(const std::vector<LayerId>& layers, const std::string& reason) {
  bool grew = false;
  for (const LayerId layer : layers) {
    if (inBf16.erase(layer) > 0) reasons.erase(layer);
    grew |= reasons.try_emplace(layer, reason).second;
  }
  return grew;
}

bool WideLayers::add(const WideLayers& others) {
  bool grew = false;
  for (const auto& [layer, reason] : others.reasons) {
    if (!others.inBf16.contains(layer)) {
      grew |= add({layer}, reason);
    } else if (reasons.try_emplace(layer, reason).second) {
      grew |= inBf16.insert(layer).second;
    }
  }
  const bool widensAll = reasonForAll.empty() && !others.reasonForAll.empty();
  if (widensAll) reasonForAll = others.reasonForAll;
  return widensAll || grew;
}

WideLayers layersAtRisk(const Graph& graph) {
  WideLayers wide;
  keepIslands(graph, wide);
  keepAngles(graph, wide);
  keepExponentials(graph, wide);
  return wide;
}

}  // namespace saker
