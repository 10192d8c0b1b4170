// What a graph shows of one element of a tensor, whatever the input: a score or a coordinate, say.
#pragma once

#include <cmath>

#include "graph/graph.hpp"

namespace saker {

struct ElementFacts {
  double low = -INFINITY;
  double high = INFINITY;
  const Node* layer = nullptr;  // the last convolution or product behind it, if one was reached
  bool isRaw = false;           // as that layer gives it
  bool isDecoded = false;       // from that layer by more than an addition
  bool isWhole = false;         // computed as an integer or a bool
  bool isHidden = false;        // it comes out of a custom layer, an If or a Loop

  bool isConstant() const { return low == high; }
  bool isProbability() const { return low >= 0 && high <= 1 && !isConstant(); }
};

// Follows elements back through views, concats and arithmetic. The graph has its shapes and its
// constants folded, and outlives this.
class ElementTracer {
 public:
  explicit ElementTracer(const Graph& graph);

  // Where elements are picked by value or blended, the first along that axis stands for all.
  ElementFacts factsOf(ValueId value, const Ints& index) const;
  // Where the channels of the last convolution, or those of the input, have got to.
  std::optional<int> channelAxisOf(ValueId value, int ofInput) const;

 private:
  class Walk;
  const Graph& graph_;
  std::vector<const Node*> writers_;  // by ValueId
};

}  // namespace saker
