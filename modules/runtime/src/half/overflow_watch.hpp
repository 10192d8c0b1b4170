// Where a run of an FP16 plan looks for overflow, so that none gets past unseen.
#pragma once

#include "runtime/backend.hpp"

namespace saker {

struct OverflowWatch {
  bool reports = false;  // the step's kernels are given Launch::notFinite
  // Tensors that are scanned by a launch of their own.
  std::vector<Operand> before;
  std::vector<Operand> after;
};

// By step. Primitives are null for the steps that have none.
std::vector<OverflowWatch> planOverflowWatches(
    const Plan& plan, std::span<const std::shared_ptr<const Primitive>> primitives);

}  // namespace saker
