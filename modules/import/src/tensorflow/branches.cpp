// Settles the conditions of a TensorFlow graph for inference.
#include <algorithm>

#include "core/letters.hpp"
#include "tensorflow/lowering.hpp"
#include "tensorflow/scalars.hpp"
#include "tensorflow/training.hpp"

namespace saker::tensorflow {
namespace {

// The inputs that tell training from inference, with their values at inference.
using Flags = std::map<const NodeDef*, double>;

bool isNamedAsFlag(const NodeDef& node) {
  const std::string name = inLowerCase(node.name);
  if (name.find("train") == std::string::npos && name.find("phase") == std::string::npos)
    return false;
  // The first Keras kept its learning phase in a byte.
  const DType type = typeAttribute(node, "dtype", DType::Bool);
  return type == DType::Bool || type == DType::UInt8;
}

// Whatever its name, a flag for training chooses between a batch's statistics and the stored ones.
void noteFlagOfBatchNorms(const NodeDef& merge, const Wiring& wiring, Flags& flags) {
  const NodeDef* training = nullptr;
  const NodeDef* inference = nullptr;
  for (const Source& source : merge.inputs) {
    const NodeDef& norm = wiring.origin(source);
    if (!norm.op.starts_with("FusedBatchNorm") || norm.inputs.empty()) return;
    (norm.attributes.flag("is_training") ? training : inference) = &norm;
  }
  if (training == nullptr || inference == nullptr) return;
  const Source& data = inference->inputs[0];
  const NodeDef& choice = wiring.writer(data);
  if (choice.op != "Switch" || choice.inputs.size() != 2) return;
  const NodeDef& condition = wiring.origin(choice.inputs[1]);
  if (condition.op == "Placeholder") flags[&condition] = static_cast<double>(data.output);
}

Flags findFlags(const Order& order, const Wiring& wiring) {
  Flags flags;
  for (const NodeDef* node : order) {
    if (node->op == "Merge") noteFlagOfBatchNorms(*node, wiring, flags);
  }
  return flags;
}

class BranchPruner {
 public:
  BranchPruner(const Wiring& wiring, Flags flags) : wiring_(wiring), flags_(std::move(flags)) {}

  // Its inputs must have been visited.
  void visit(NodeDef& node) {
    const auto isDead = [&](const Source& source) {
      const auto side = sides_.find(&wiring_.writer(source));
      return dead_.contains(&wiring_.writer(source)) ||
             (side != sides_.end() && side->second != source.output);
    };
    const auto isDeadControl = [&](const std::string& name) {
      return dead_.contains(wiring_.find(name));
    };
    if (node.op == "Merge") {
      std::erase_if(node.inputs, isDead);
      merge(node);
    } else if (std::ranges::any_of(node.inputs, isDead) ||
               std::ranges::any_of(node.controls, isDeadControl)) {
      dead_.insert(&node);
    } else if (const std::optional<size_t> side = takenSide(node)) {
      sides_[&node] = *side;
      node.op = "Identity";
      node.inputs.resize(1);
    }
    for (Source& source : node.inputs) {
      if (sides_.contains(&wiring_.writer(source))) source.output = 0;
    }
  }

  const NodeSet& dead() const { return dead_; }
  const Flags& flags() const { return flags_; }

 private:
  // The side that a Switch takes at inference, if that is settled.
  std::optional<size_t> takenSide(const NodeDef& node) {
    if (node.op != "Switch" || node.inputs.size() != 2) return std::nullopt;
    const std::optional<double> condition =
        scalarAt(node.inputs[1], wiring_, [&](const NodeDef& unknown) {
          if (unknown.op == "Placeholder" && isNamedAsFlag(unknown))
            flags_.try_emplace(&unknown, 0);
          return flags_.contains(&unknown) ? std::optional(flags_[&unknown]) : std::nullopt;
        });
    return condition ? std::optional<size_t>(*condition != 0 ? 1 : 0) : std::nullopt;
  }

  // Once dropout is gone, both sides may give the same value, and the condition does not matter.
  void merge(NodeDef& node) {
    if (node.inputs.empty()) {
      dead_.insert(&node);
      return;
    }
    const Source first = wiring_.computedAt(node.inputs[0]);
    const auto isFirst = [&](const Source& source) { return wiring_.computedAt(source) == first; };
    if (!std::ranges::all_of(node.inputs, isFirst)) return;
    node.op = "Identity";
    if (node.inputs.size() > 1) node.inputs = {first};
  }

  const Wiring& wiring_;
  Flags flags_;
  std::map<const NodeDef*, size_t> sides_;
  NodeSet dead_;
};

}  // namespace

NodeSet dropUntakenBranches(Order& order, const Wiring& wiring) {
  BranchPruner pruner(wiring, findFlags(order, wiring));
  for (NodeDef* node : order) {
    withContext([&] { return node->describe(); }, [&] { pruner.visit(*node); });
  }
  std::erase_if(order, [&](const NodeDef* node) { return pruner.dead().contains(node); });
  NodeSet flags;
  for (const auto& [flag, value] : pruner.flags()) flags.insert(flag);
  return flags;
}

}  // namespace saker::tensorflow
