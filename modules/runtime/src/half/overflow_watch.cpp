// An overflow leaves an infinity, which most steps pass on, and which the kernels that end a plan
// report at no cost. A scan is needed only where one could reach an output, or a step that hides
// it, unreported.
#include "half/overflow_watch.hpp"

#include <algorithm>

#include "half/step_kinds.hpp"

namespace saker {

std::vector<OverflowWatch> planOverflowWatches(
    const Plan& plan, std::span<const std::shared_ptr<const Primitive>> primitives) {
  std::vector<OverflowWatch> watches(plan.steps.size());
  if (floatPrecisionOf(plan.precision) != Precision::Fp16) return watches;
  // By buffer: the last step that may have left an unreported overflow there.
  std::vector<std::optional<size_t>> suspects(plan.buffers.size());
  const auto isSuspect = [&](const Operand& operand) {
    return holdsComputedFloats(operand) && suspects[operand.buffer].has_value();
  };
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (step.device != Device::Cuda) continue;
    OverflowWatch& watch = watches[index];
    const bool inHalf = step.precision == Precision::Fp16;
    bool unreported = multipliesInHalf(step) || std::ranges::any_of(step.inputs, isSuspect);
    watch.reports = inHalf && unreported;
    const OverflowHandling handling = watch.reports && primitives[index]
                                          ? primitives[index]->overflowHandling()
                                          : OverflowHandling::AsItsOp;
    if (handling == OverflowHandling::Reports) {
      unreported = false;
    } else if (handling == OverflowHandling::AsItsOp && !passesOnOverflow(step)) {
      std::ranges::copy_if(step.inputs, std::back_inserter(watch.before), isSuspect);
      unreported = multipliesInHalf(step);
    }
    for (const Operand& output : step.outputs) {
      if (!holdsComputedFloats(output)) continue;
      if (unreported || (inHalf && holdsHalves(output))) suspects[output.buffer] = index;
      // A scan of the whole buffer must wait for all that write a part of it.
      if (suspects[output.buffer]) suspects[output.buffer] = index;
    }
  }
  for (const Operand& output : plan.outputs) {
    if (isSuspect(output)) watches[*suspects[output.buffer]].after.push_back(output);
  }
  return watches;
}

}  // namespace saker
