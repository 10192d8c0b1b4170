// A step takes as long as its arithmetic or its bytes, whichever is slower.
#include "durations.hpp"

#include <algorithm>

namespace saker {

double workOf(const Step& step) {
  constexpr double kOperationsInMicrosecond = 5e8;
  constexpr double kBytesInMicrosecond = 2.5e6;
  const StepCost cost = costOf(step);
  const double rate = kOperationsInMicrosecond * (isQuantized(shownPrecisionOf(step)) ? 2 : 1);
  return std::max(cost.operations / rate, cost.bytes / kBytesInMicrosecond);
}

double durationOf(const Plan& plan) {
  double sum = 0;
  for (const Step& step : plan.steps) sum += kStepLatency + workOf(step);
  return sum;
}

}  // namespace saker
