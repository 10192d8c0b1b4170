// The edges of a TensorFlow graph.
#pragma once

#include <set>

#include "tensorflow/graph_def.hpp"

namespace saker::tensorflow {

using Order = std::vector<NodeDef*>;
using NodeSet = std::set<const NodeDef*>;

// Fails where two nodes other than constants have one name.
std::map<std::string, NodeDef*> indexByName(NodeDefs& nodes);

// Who writes and who reads each name. The nodes must outlive it and not move. The readers stay
// those that it was made with.
class Wiring {
 public:
  // Fails where an input names no node.
  explicit Wiring(NodeDefs& nodes);

  // Null for a name that no node has, as a control input may be.
  NodeDef* find(const std::string& name) const;
  NodeDef& writer(const Source& source) const { return *byName_.at(source.node); }
  const std::vector<NodeDef*>& readers(const NodeDef& node) const { return readers_.at(&node); }

  // Follows the nodes that only pass a value on, back to the output that computes it.
  Source computedAt(Source source) const;
  const NodeDef& origin(const Source& source) const { return writer(computedAt(source)); }

 private:
  std::map<std::string, NodeDef*> byName_;
  std::map<const NodeDef*, std::vector<NodeDef*>> readers_;
};

}  // namespace saker::tensorflow
