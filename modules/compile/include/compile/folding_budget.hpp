// Bounds the time and memory that folding constants takes for one plan.
#pragma once

#include "graph/graph.hpp"

namespace saker {

class FoldingBudget {
 public:
  // Larger models may fold more.
  void allowForWeightsOf(const Graph& graph);

  // False for a node that is better computed during the run. Fails once the plan's folding is past
  // its limits. Inputs that are left out are undefined tensors.
  bool admits(const Op& op, std::span<const HostTensor> inputs,
              std::span<const TensorInfo> outputs);

  // Whether a rule may ask for so many operations more, and leave plenty for the model's own.
  bool hasRoomFor(double operations) const;

 private:
  int64_t weightBytes_ = 0;
  int64_t bytes_ = 0;
  double operations_ = 0;
};

}  // namespace saker
