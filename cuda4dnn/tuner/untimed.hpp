// Chooses a step's kernel without running any, for shapes near one that was tuned.
#pragma once

#include "tuner/tuner.hpp"

namespace saker::cuda {

// Begins the name of the candidate that runs a region's parts in turn.
inline constexpr std::string_view kStepByStep = "steps";

// What won for the same layers at the tuned shape.
struct Precedent {
  std::string winner;  // empty if there is none
  int64_t outputCount = 0;
};

// A layer's precedents at the shapes that were tuned last, as a TuningRecord's words.
Names withPrecedent(const Names& words, const Precedent& precedent);
Precedent nearestPrecedent(const Names& words, int64_t outputCount);

// The candidates in the order to try them: those that cost least to build first. Among equals it is
// the kernels' own ranking, unless the precedent is of about the step's size or they have none.
std::vector<const Candidate*> rankUntimed(const Offer& offer, const Precedent& precedent);

// The first of those that builds within the workspace limit, else the one that exceeds it least.
// With Effort::Reuse, those come first that need no weights packed and no library loaded. Nothing
// if none builds.
std::optional<NamedKernel> chooseUntimed(const Offer& offer, const Precedent& precedent,
                                         const PrepareOptions& options);

}  // namespace saker::cuda
