// Fused regions: in the kernels of their pattern, or step by step with any candidates of those.
#include "primitives/regions.hpp"

#include <algorithm>

#include "graph/ops/fused.hpp"
#include "primitives/factories.hpp"
#include "primitives/sequence.hpp"

namespace saker::cuda {
namespace {

std::optional<Kernel> buildInTurn(const Preparation& preparation, const Body& body,
                                  const Candidates& parts) {
  const Step& region = preparation.step;
  Sequence sequence(preparation);
  std::vector<Place> values;
  for (size_t i = 0; i < region.inputs.size(); ++i) values.push_back(Place::input(region, i));
  for (size_t i = 0; i < parts.size(); ++i) {
    std::optional<Kernel> kernel = parts[i].build();
    if (!kernel) return std::nullopt;
    std::vector<Place> read;
    for (const int64_t value : region.op.get<ops::Fused>().body[i].inputs) {
      read.push_back(value < 0 ? Place::absent() : values[value]);
    }
    std::vector<Place> written;
    if (i + 1 < parts.size()) {
      written = {values.emplace_back(sequence.temporary((*body)[i].outputs[0].layout))};
    } else {
      for (size_t k = 0; k < region.outputs.size(); ++k)
        written.push_back(Place::output(region, k));
    }
    sequence.add(std::move(*kernel), read, written);
  }
  return sequence.finish();
}

Candidate inTurn(const Preparation& preparation, const Body& body, const Candidates& parts) {
  Candidate whole{.cost = BuildCost::Slight};
  for (const Candidate& part : parts) {
    whole.name += (whole.name.empty() ? "" : ", ") + part.name;
    whole.cost = std::max(whole.cost, part.cost);
  }
  whole.build = [preparation, body, parts] { return buildInTurn(preparation, body, parts); };
  return whole;
}

// Each candidate of each step, beside the others' most promising ones.
void offerInTurn(Candidates& candidates, const Preparation& preparation, const Body& body) {
  std::vector<Candidates> offers;
  Candidates leaders;
  for (const Step& step : *body) {
    Candidates& offer = offers.emplace_back(findFactory(step.op.name())(
        {step, preparation.weights, preparation.context, preparation.gpu}));
    std::ranges::stable_sort(offer, {}, &Candidate::cost);
    leaders.push_back(offer.front());
  }
  candidates.push_back(inTurn(preparation, body, leaders));
  for (size_t step = 0; step < offers.size(); ++step) {
    Candidates parts = leaders;
    for (size_t i = 1; i < offers[step].size(); ++i) {
      parts[step] = offers[step][i];
      candidates.push_back(inTurn(preparation, body, parts));
    }
  }
}

Candidates kernelsOfPattern(const Preparation& preparation, const Body& body) {
  switch (preparation.step.op.get<ops::Fused>().pattern) {
    case ops::Fused::Pattern::ConvDepthwise:
      return convDepthwiseCandidates(preparation, body);
    case ops::Fused::Pattern::ConvPool:
      return convPoolCandidates(preparation, body);
    case ops::Fused::Pattern::SqueezeExcite:
      return squeezeExciteCandidates(preparation, body);
    case ops::Fused::Pattern::GatherNorm:
      return gatherNormCandidates(preparation, body);
    case ops::Fused::Pattern::SumOfProducts:
      return sumOfProductsCandidates(preparation, body);
  }
  return {};
}

Candidates fusedCandidates(const Preparation& preparation) {
  const Body body = std::make_shared<const std::vector<Step>>(bodyOf(preparation.step));
  Candidates candidates = kernelsOfPattern(preparation, body);
  offerInTurn(candidates, preparation, body);
  return candidates;
}

}  // namespace

std::optional<size_t> regionInputOf(const Step& region, size_t part, size_t input) {
  const Ints& inputs = region.op.get<ops::Fused>().body[part].inputs;
  const bool has =
      input < inputs.size() && inputs[input] >= 0 && inputs[input] < std::ssize(region.inputs);
  return has ? std::optional<size_t>(inputs[input]) : std::nullopt;
}

void addRegionFactories(FactoryTable& table) { table.add<ops::Fused>(fusedCandidates); }

}  // namespace saker::cuda
