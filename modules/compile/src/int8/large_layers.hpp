// Which calibrated layers gain from 8 bits in a plan of FP16. That halves the time of the products
// and no other, so they must be most of a layer's work, and must repay the step that quantises its
// data if it needs one.
#pragma once

#include "int8/eligibility.hpp"

namespace saker::int8 {

class LargeLayers {
 public:
  LargeLayers(const Graph& graph, const Compilation& compilation);

  // The layers must be asked about, and noted, in the graph's order.
  bool gains(const Node& node, const LinearLayer& layer) const;
  void noteChosen(const Node& node) { writesBytes_[node.outputs[0]] = true; }

 private:
  bool comesFree(ValueId value) const;

  const Graph& graph_;
  const Compilation& compilation_;
  // By value.
  std::vector<const Node*> pickers_;  // its writer, if that only picks from its first input
  std::vector<bool> writesBytes_;     // whether its writer can quantise it
  std::vector<bool> readAsFloat_;
};

}  // namespace saker::int8
