// What a rule sees of the graph, and how it adds to it.
#pragma once

#include "compile/passes.hpp"
#include "graph/builder.hpp"

namespace saker {

// The nodes that a pass has kept so far, and how often each value is read.
struct PassState {
  struct ValueState {
    int uses = 0;
    bool readEarlier = false;  // by a node before the visited one
    int producer = -1;         // index into `kept`
    int depth = 0;             // nodes on the longest path from the inputs
    ValueId replacement = kNoValue;
  };
  std::vector<std::optional<Node>> kept;  // reset when nothing reads a node any more
  std::vector<ValueState> values;
};

class Rewrite : public Builder {
 public:
  Rewrite(Graph& graph, std::vector<Node>& added, const Node& visited, const PassState& state,
          const Compilation& compilation);

  const Node& node;
  const Compilation& compilation;

  ValueId input(size_t index) const { return node.input(index); }
  ValueId output() const { return node.outputs.front(); }

  // An undefined tensor for a value that is left out or not constant.
  HostTensor constantOf(ValueId value) const;
  // Whether the value is constant or left out.
  bool isSettled(ValueId value) const { return value == kNoValue || constantOf(value); }
  bool hasSettledParameters(const Node& of) const;
  bool hasRank(ValueId value) const { return info(value).shape.has_value(); }
  bool isStatic(ValueId value) const { return info(value).isStatic(); }
  // Whether both shapes are known, and equal.
  bool sameShape(ValueId first, ValueId second) const;
  int depthOf(ValueId value) const { return state_.values[value].depth; }
  int usesOf(ValueId value) const { return state_.values[value].uses; }

  // The node that writes the value. Null for inputs and constants, and across the border of the
  // layers forced to the CPU.
  const Node* producer(ValueId value) const;
  // The same, if the value is read only once: the producer can be merged into its reader.
  const Node* soleProducer(ValueId value) const;
  template <class T>
  const Node* producer(ValueId value) const {
    return ofOp<T>(producer(value));
  }
  template <class T>
  const Node* soleProducer(ValueId value) const {
    return ofOp<T>(soleProducer(value));
  }

  // The nodes added from here on stand for the layers of these. At first that is the visited node.
  void standFor(const std::vector<const Node*>& nodes);

  // Lets `fresh` stand for another value than the visited node's outputs. Returns false, and does
  // nothing, if a node before the visited one reads that value.
  bool alsoReplace(ValueId old, ValueId fresh);
  const std::vector<std::pair<ValueId, ValueId>>& furtherReplacements() const { return further_; }

  // A reshape to sizes that are all known.
  ValueId reshapeTo(ValueId value, const Shape& shape);

 private:
  template <class T>
  static const Node* ofOp(const Node* node) {
    return node != nullptr && node->op.is<T>() ? node : nullptr;
  }

  const PassState& state_;
  std::vector<std::pair<ValueId, ValueId>> further_;
};

}  // namespace saker
