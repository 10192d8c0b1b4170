// Runs a pass over a graph in one sweep.
#include <algorithm>
#include <utility>

#include "graph/ops/control.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/movement.hpp"
#include "twin_finder.hpp"

namespace saker {
namespace {

constexpr size_t kSlightGrowthBytes = 1 << 16;

class Sweep {
 public:
  Sweep(const Pass& pass, Graph& graph, Compilation& compilation, bool settled)
      : pass_(pass), graph_(graph), compilation_(compilation), settled_(settled) {}

  void run() {
    std::vector<Node> nodes = std::move(graph_.nodes);
    state_.values.resize(graph_.values.size());
    state_.kept.reserve(nodes.size());
    for (const Node& node : nodes) countUses(node);
    for (const GraphPort& output : graph_.outputs) ++state_.values[output.value].uses;

    for (size_t i = 0; i < nodes.size(); ++i) {
      prefetchAhead(std::span(nodes).subspan(i));
      visit(std::move(nodes[i]));
    }

    graph_.nodes = std::move(nodes);  // for its memory
    graph_.nodes.clear();
    for (std::optional<Node>& node : state_.kept) {
      if (node) graph_.nodes.push_back(std::move(*node));
    }
    for (GraphPort& output : graph_.outputs) output.value = current(output.value);
  }

  bool isStillSettled() const { return settled_; }

 private:
  // A node's lists and shapes are small blocks all over the heap, which the processor cannot guess.
  // Each stage reads what the one before has asked for.
  void prefetchAhead(std::span<const Node> coming) const {
    constexpr size_t kStage = 4;
    if (coming.size() <= 3 * kStage) return;
    const Node& last = coming[3 * kStage];
    for (const Values* list : {&last.inputs, &last.outputs, &last.layers}) {
      __builtin_prefetch(list->data());
    }
    if (settled_) return;
    for (const Values Node::*list : {&Node::inputs, &Node::outputs}) {
      for (const ValueId value : coming[2 * kStage].*list) {
        if (value == kNoValue) continue;
        __builtin_prefetch(&graph_.info(value).shape);
        __builtin_prefetch(&graph_.info(value).constant.storage());
      }
      for (const ValueId value : coming[kStage].*list) {
        if (value == kNoValue || !graph_.info(value).shape) continue;
        __builtin_prefetch(graph_.info(value).shape->data());
      }
    }
  }

  void visit(Node node) {
    for (ValueId& input : node.inputs) input = current(input);
    std::vector<Node> added;
    const bool gone = isUnread(node) || withContext([&] { return compilation_.describe(node); },
                                                    [&] { return dissolve(node, added); });
    if (!gone) {
      keep(std::move(node));
      return;
    }
    unsettle();
    release(node.inputs);
    for (Node& each : added) visit(std::move(each));
  }

  // Whether the node's outputs have become constants or other values.
  bool dissolve(const Node& node, std::vector<Node>& added) {
    if (!settled_ && inferAndFold(node)) return true;
    Values results = applyRules(node, added);
    if (results.empty() && !settled_) {
      if (const Node* twin = twins_.findOrNote(node, state_.kept.size())) results = twin->outputs;
    }
    for (size_t i = 0; i < results.size(); ++i) replace(node.outputs[i], results[i]);
    return !results.empty();
  }

  // Nodes from here on may be twins of those kept so far.
  void unsettle() {
    if (!std::exchange(settled_, false)) return;
    for (size_t i = 0; i < state_.kept.size(); ++i) twins_.findOrNote(*state_.kept[i], i);
  }

  bool inferAndFold(const Node& node) {
    std::vector<TensorInfo> outputs = node.op.infer(graph_.infos(node.inputs), node.outputs.size());
    const bool folded = fold(node, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) graph_.values[node.outputs[i]] = outputs[i];
    return folded;
  }

  bool fold(const Node& node, std::vector<TensorInfo>& outputs) {
    size_t outputBytes = 0;
    for (const TensorInfo& output : outputs) {
      if (!output.isStatic()) return false;
      outputBytes += elementCount(*output.shape) * sizeOf(output.type);
    }
    if (outputBytes == 0) {
      for (TensorInfo& output : outputs) output.constant = HostTensor(output.type, *output.shape);
      return true;
    }
    std::vector<HostTensor> inputs;
    size_t inputBytes = 0;
    for (const TensorInfo* input : graph_.infos(node.inputs)) {
      if (input != nullptr && !input->constant) return false;
      inputs.push_back(input != nullptr ? input->constant : HostTensor());
      inputBytes += inputs.back().bytes();
    }
    const bool grows = outputBytes > kSlightGrowthBytes + 2 * inputBytes;
    if (pass_.defersGrowth && grows && !node.op.is<ops::Range>()) return false;
    if (node.op.is<ops::If>() || node.op.is<ops::Loop>() || node.op.is<ops::Custom>()) {
      return false;
    }
    if (!compilation_.foldingBudget.admits(node.op, inputs, outputs)) return false;
    const auto result = compilation_.folder.fold(node.op, std::move(inputs), outputs);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].constant = result->outputs[i];
    compilation_.folded.push_back(result);
    return true;
  }

  Values applyRules(const Node& node, std::vector<Node>& added) {
    for (const Rule rule : pass_.rules) {
      Rewrite at(graph_, added, node, state_, compilation_);
      Values results =
          withContext([&] { return text("pass '", pass_.name, "'"); }, [&] { return rule(at); });
      state_.values.resize(graph_.values.size());
      if (!results.empty()) {
        checkReplacement(node, results);
        for (const Node& each : added) countUses(each);
        for (const auto& [old, fresh] : at.furtherReplacements()) {
          // The visited node's own reads stay, so that releasing them drops the old producer.
          const auto own =
              static_cast<int>(std::count(node.inputs.begin(), node.inputs.end(), old));
          replace(old, fresh);
          state_.values[fresh].uses -= own;
          state_.values[old].uses = own;
        }
        return results;
      }
      added.clear();
    }
    return {};
  }

  void checkReplacement(const Node& node, const Values& results) const {
    bool fits = results.size() == node.outputs.size();
    for (size_t i = 0; fits && i < results.size(); ++i) {
      const TensorInfo& old = graph_.info(node.outputs[i]);
      const TensorInfo& fresh = graph_.info(results[i]);
      fits = old.type == fresh.type &&
             (!old.isStatic() || !fresh.isStatic() || old.shape == fresh.shape);
    }
    require(fits, "pass '", pass_.name, "' changed a type or a shape");
  }

  void keep(Node node) {
    int depth = 0;
    for (const ValueId input : node.inputs) {
      if (input == kNoValue) continue;
      depth = std::max(depth, state_.values[input].depth);
      state_.values[input].readEarlier = true;
    }
    for (const ValueId output : node.outputs) {
      state_.values[output].producer = static_cast<int>(state_.kept.size());
      state_.values[output].depth = depth + 1;
    }
    state_.kept.emplace_back(std::move(node));
  }

  void countUses(const Node& node) {
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) ++state_.values[input].uses;
    }
  }

  void replace(ValueId old, ValueId fresh) {
    state_.values[old].replacement = fresh;
    state_.values[fresh].uses += std::exchange(state_.values[old].uses, 0);
  }

  // Takes a use from each value, and drops the nodes that are then unread.
  void release(Values pending) {
    while (!pending.empty()) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (value == kNoValue || --state_.values[value].uses > 0) continue;
      const int producer = state_.values[value].producer;
      if (producer < 0) continue;
      std::optional<Node>& node = state_.kept[producer];
      if (!node || !isUnread(*node)) continue;
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
      node.reset();
    }
  }

  bool isUnread(const Node& node) const {
    return std::all_of(node.outputs.begin(), node.outputs.end(),
                       [&](ValueId output) { return state_.values[output].uses == 0; });
  }

  ValueId current(ValueId value) const {
    while (value != kNoValue && state_.values[value].replacement != kNoValue) {
      value = state_.values[value].replacement;
    }
    return value;
  }

  const Pass& pass_;
  Graph& graph_;
  Compilation& compilation_;
  bool settled_;
  PassState state_;
  TwinFinder twins_{graph_, state_, compilation_};
};

}  // namespace

void runPass(const Pass& pass, Graph& graph, Compilation& compilation, bool settled) {
  if (pass.prepare != nullptr && !pass.prepare(graph, compilation)) return;
  Sweep sweep(pass, graph, compilation, settled && pass.prepare == nullptr);
  sweep.run();
  if (sweep.isStillSettled()) return;
  withContext([&] { return text("after pass '", pass.name, "'"); }, [&] { graph.verify(); });
}

}  // namespace saker
