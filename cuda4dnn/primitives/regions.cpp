// Fused regions: in the kernels of their pattern, or step by step.
#include "primitives/regions.hpp"

#include "graph/ops/fused.hpp"
#include "primitives/factories.hpp"
#include "primitives/sequence.hpp"

namespace saker::cuda {
namespace {

Candidates kernelsOfPattern(const Preparation& preparation, const Body& body) {
  switch (preparation.step.op.get<ops::Fused>().pattern) {
    case ops::Fused::Pattern::ConvDepthwise:
      return convDepthwiseCandidates(preparation, body);
    case ops::Fused::Pattern::ConvPool:
      return convPoolCandidates(preparation, body);
    case ops::Fused::Pattern::Stem:
      return stemCandidates(preparation, body);
    case ops::Fused::Pattern::NormDense:
      return normDenseCandidates(preparation, body);
    case ops::Fused::Pattern::SqueezeExcite:
      return squeezeExciteCandidates(preparation, body);
    case ops::Fused::Pattern::Mlp:
      return mlpCandidates(preparation, body);
    case ops::Fused::Pattern::GatherNorm:
      return gatherNormCandidates(preparation, body);
    case ops::Fused::Pattern::GroupNormActivation:
      return groupNormActivationCandidates(preparation, body);
    case ops::Fused::Pattern::SumOfProducts:
      return sumOfProductsCandidates(preparation, body);
    case ops::Fused::Pattern::Expectation:
      return expectationCandidates(preparation, body);
    case ops::Fused::Pattern::SumOfSamples:
      return sumOfSamplesCandidates(preparation, body);
    case ops::Fused::Pattern::NormAttention:
      return normAttentionCandidates(preparation, body);
    case ops::Fused::Pattern::TalkingHeads:
      return talkingHeadsCandidates(preparation, body);
    case ops::Fused::Pattern::NormQuantize:
      return normQuantizeCandidates(preparation, body);
    case ops::Fused::Pattern::AttentionQuantize:
      return attentionQuantizeCandidates(preparation, body);
  }
  return {};
}

Candidates fusedCandidates(const Preparation& preparation) {
  return kernelsOfPattern(preparation,
                          std::make_shared<const std::vector<Step>>(bodyOf(preparation.step)));
}

}  // namespace

Kernel inTurn(const Preparation& preparation, const std::vector<Step>& body,
              std::vector<Kernel> kernels) {
  const Step& region = preparation.step;
  const auto& fused = region.op.get<ops::Fused>();
  Sequence sequence(preparation);
  std::vector<Place> values;
  for (size_t i = 0; i < region.inputs.size(); ++i) values.push_back(Place::input(region, i));
  for (size_t i = 0; i < body.size(); ++i) {
    std::vector<Place> read;
    for (const int64_t value : fused.body[i].inputs) {
      read.push_back(value < 0 ? Place::absent() : values[value]);
    }
    std::vector<Place> written;
    if (i + 1 == body.size()) {
      for (size_t k = fused.showsMiddle ? 1 : 0; k < region.outputs.size(); ++k)
        written.push_back(Place::output(region, k));
    } else if (i + 2 == body.size() && fused.showsMiddle) {
      written = {values.emplace_back(Place::output(region, 0))};
    } else {
      written = {values.emplace_back(sequence.temporary(body[i].outputs[0].layout))};
    }
    sequence.add(std::move(kernels[i]), read, written);
  }
  return sequence.finish();
}

std::optional<size_t> regionInputOf(const Step& region, size_t part, size_t input) {
  const Ints& inputs = region.op.get<ops::Fused>().body[part].inputs;
  const bool has =
      input < inputs.size() && inputs[input] >= 0 && inputs[input] < std::ssize(region.inputs);
  return has ? std::optional<size_t>(inputs[input]) : std::nullopt;
}

void addRegionFactories(FactoryTable& table) { table.add<ops::Fused>(fusedCandidates); }

}  // namespace saker::cuda
