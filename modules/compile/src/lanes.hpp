// Branches of small steps run side by side, in lanes. A step follows the one before it in its lane.
#pragma once

#include <array>

#include "compile/plan.hpp"

namespace saker {

// A moment in a run: for each lane, every step with a lower number is done.
struct Milestone {
  std::array<size_t, kMostLanes> steps{};

  void include(const Milestone& other);
  void include(const Plan& plan, size_t step);
  bool includes(const Milestone& other) const;
};

// Sets each step's lane, and what it follows.
void chooseLanes(Plan& plan);

// What is done for certain when each step starts.
std::vector<Milestone> startsOfSteps(const Plan& plan);

}  // namespace saker
