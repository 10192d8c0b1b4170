// Rough microseconds of steps on a large card, for choices that are made with no card at hand.
#pragma once

#include "compile/plan.hpp"

namespace saker {

inline constexpr double kStepLatency = 3;

// Beyond its latency.
double workOf(const Step& step);

// Of all steps in turn.
double durationOf(const Plan& plan);

}  // namespace saker
