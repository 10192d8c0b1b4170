// Chooses a step's kernel without running any.
#include "tuner/untimed.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "build_terms.hpp"

namespace saker::cuda {
namespace {

// Beyond this ratio of sizes, another tiling fills the GPU better than the one that won.
constexpr double kNearRatio = 1.3;

bool isNear(const Step& step, const Precedent& precedent) {
  if (precedent.outputCount <= 0) return false;
  const double ratio = static_cast<double>(step.outputs[0].layout.count()) /
                       static_cast<double>(precedent.outputCount);
  return ratio < kNearRatio && ratio > 1 / kNearRatio;
}

// Names go from the family to the details, of which the last depend on the sizes.
std::ptrdiff_t likeness(const std::string& name, const std::string& winner) {
  return std::ranges::mismatch(name, winner).in1 - name.begin();
}

// A library is asked only where one won, as it is loaded then. Otherwise loading it could take half
// a second, which is far longer than packing weights for a kernel of our own. A region's steps
// likewise run only where they won: they need a workspace that no range has reserved.
std::vector<const Candidate*> quickAmong(std::vector<const Candidate*> ranking,
                                         const Precedent& precedent) {
  std::ptrdiff_t ownLikeness = 0;
  for (const Candidate* each : ranking) {
    if (each->cost != BuildCost::Slight) continue;
    ownLikeness = std::max(ownLikeness, likeness(each->name, precedent.winner));
  }
  std::erase_if(ranking, [&](const Candidate* each) {
    if (each->name.starts_with(kStepByStep)) return !precedent.winner.starts_with(kStepByStep);
    return each->cost == BuildCost::Compiling ||
           (each->cost == BuildCost::Planning &&
            likeness(each->name, precedent.winner) <= ownLikeness);
  });
  return ranking;
}

std::optional<NamedKernel> buildFirst(const std::vector<const Candidate*>& ranking,
                                      size_t workspaceLimit) {
  std::optional<NamedKernel> best;
  for (const Candidate* candidate : ranking) {
    std::optional<Kernel> kernel = attempt(*candidate).kernel;
    if (kernel && !kernel->mayLoseNan &&
        (!best || kernel->workspaceBytes < best->kernel.workspaceBytes)) {
      best = {candidate->name, std::move(*kernel)};
      if (best->kernel.workspaceBytes <= workspaceLimit) break;
    }
  }
  return best;
}

}  // namespace

Names withPrecedent(const Names& words, const Precedent& precedent) {
  constexpr size_t kMostPrecedents = 8;
  Names all{precedent.winner, text(precedent.outputCount)};
  for (size_t i = 0; i + 1 < words.size() && all.size() < 2 * kMostPrecedents; i += 2) {
    if (words[i + 1] != all[1]) all.insert(all.end(), {words[i], words[i + 1]});
  }
  return all;
}

Precedent nearestPrecedent(const Names& words, int64_t outputCount) {
  const auto distanceOf = [&](int64_t count) {
    return std::abs(std::log(static_cast<double>(count) / static_cast<double>(outputCount)));
  };
  Precedent nearest;
  for (size_t i = 0; i + 1 < words.size(); i += 2) {
    const int64_t count = std::strtoll(words[i + 1].c_str(), nullptr, 10);
    if (count > 0 &&
        (nearest.winner.empty() || distanceOf(count) < distanceOf(nearest.outputCount))) {
      nearest = {words[i], count};
    }
  }
  return nearest;
}

std::vector<const Candidate*> rankUntimed(const Offer& offer, const Precedent& precedent) {
  std::vector<const Candidate*> ranking;
  for (const Candidate& candidate : offer.candidates) ranking.push_back(&candidate);
  // A region whose kernel lost to its parts is likely to at other sizes too.
  const bool near = isNear(*offer.step, precedent) || precedent.winner.starts_with(kStepByStep);
  std::ranges::stable_sort(ranking, {}, [&](const Candidate* candidate) {
    const bool follows = near || candidate->cost != BuildCost::Slight;
    return std::pair(candidate->cost, follows ? -likeness(candidate->name, precedent.winner) : 0);
  });
  return ranking;
}

std::optional<NamedKernel> chooseUntimed(const Offer& offer, const Precedent& precedent,
                                         const PrepareOptions& options) {
  const std::vector<const Candidate*> ranking = rankUntimed(offer, precedent);
  if (options.effort == Effort::Reuse && ranking.size() > 1) {
    const BuildScope frugal({.effort = Effort::Reuse, .mayPackWeights = false});
    std::optional<NamedKernel> ready =
        buildFirst(quickAmong(ranking, precedent), options.workspaceLimit);
    if (ready && ready->kernel.workspaceBytes <= options.workspaceLimit) return ready;
    logDebug(text(offer.describe(), " has no kernel ready for this shape"));
  }
  const BuildScope scope({.effort = options.effort});
  return buildFirst(ranking, options.workspaceLimit);
}

}  // namespace saker::cuda
