// Pairs of layers: in one kernel, or one after the other with any candidates of their own.
#include "graph/ops/layer_pairs.hpp"

#include <algorithm>

#include "csl/check.hpp"
#include "graph/ops/movement.hpp"
#include "kernels/layer_pairs.hpp"
#include "primitives/factories.hpp"
#include "primitives/lowered_epilogue.hpp"
#include "primitives/own_convolution.hpp"
#include "primitives/sequence.hpp"

namespace saker::cuda {
namespace {

// Steps of which each reads the result of the one before. Candidates keep theirs alive.
using Chain = std::shared_ptr<const std::vector<Step>>;

Operand halvesBetween(const Shape& shape) {
  return {.present = true, .layout = Layout::channelsLast(DType::Float16, shape)};
}

Step partOf(const Step& pair, Op op, std::vector<Operand> inputs, const Operand& output) {
  return {.op = std::move(op),
          .device = pair.device,
          .precision = pair.precision,
          .inputs = std::move(inputs),
          .outputs = {output},
          .dynamic = pair.dynamic};
}

Operand inputOf(const Step& step, size_t index) {
  return step.has(index) ? step.inputs[index] : Operand();
}

Step firstLayerOf(const Step& pair, const ops::Conv& first, const Operand& data) {
  const Operand& weights = pair.inputs[ops::kWeights];
  const Shape middle = ops::middleShapeOf(first, data.layout.shape, weights.constant.shape());
  return partOf(pair, first, {data, weights, inputOf(pair, ops::kBias)}, halvesBetween(middle));
}

Candidate inTurn(const Preparation& preparation, const Chain& chain, const Candidates& parts) {
  Candidate whole{.cost = BuildCost::Slight};
  for (const Candidate& part : parts) {
    whole.name += (whole.name.empty() ? "" : ", ") + part.name;
    whole.cost = std::max(whole.cost, part.cost);
  }
  whole.build = [preparation, chain, parts]() -> std::optional<Kernel> {
    Sequence sequence(preparation);
    Place read = Place::input(preparation.step, ops::kData);
    for (size_t i = 0; i < parts.size(); ++i) {
      std::optional<Kernel> kernel = parts[i].build();
      if (!kernel) return std::nullopt;
      const Place written = i + 1 == parts.size()
                                ? Place::output(preparation.step, 0)
                                : sequence.temporary((*chain)[i].outputs[0].layout);
      sequence.add(std::move(*kernel), {read}, {written});
      read = written;
    }
    return sequence.finish();
  };
  return whole;
}

// Each candidate of each step, beside the others' most promising ones.
void offerInTurn(Candidates& candidates, const Preparation& preparation, const Chain& chain) {
  std::vector<Candidates> offers;
  Candidates leaders;
  for (const Step& step : *chain) {
    Candidates& offer = offers.emplace_back(findFactory(step.op.name())(
        {step, preparation.weights, preparation.context, preparation.gpu}));
    std::ranges::stable_sort(offer, {}, &Candidate::cost);
    leaders.push_back(offer.front());
  }
  candidates.push_back(inTurn(preparation, chain, leaders));
  for (size_t step = 0; step < offers.size(); ++step) {
    Candidates parts = leaders;
    for (size_t i = 1; i < offers[step].size(); ++i) {
      parts[step] = offers[step][i];
      candidates.push_back(inTurn(preparation, chain, parts));
    }
  }
}

Kernel depthwisePairKernel(const Step& first, const Step& second,
                           const kernels::DepthwisePairVariant& variant, WeightStore& store) {
  return {
      .run =
          [weights = packedWeights(first, variant.weights, store),
           depthwiseWeights = packedWeights(second, variant.depthwiseWeights, store),
           epilogue = LoweredEpilogue(first, store),
           depthwiseEpilogue = LoweredEpilogue(second, store),
           start = variant.launch](const Launch& launch, cudaStream_t stream) {
            SAKER_CHECK(start(
                {launch.inputs[ops::kData], weights.get(), nullptr, epilogue.at(launch)},
                {nullptr, depthwiseWeights.get(), launch.outputs[0], depthwiseEpilogue.at(launch)},
                stream));
          },
      .overflowHandling = LoweredEpilogue::overflowHandlingOf(second)};
}

Candidates depthwisePairCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto& pair = step.op.get<ops::ConvDepthwise>();
  const Step first = firstLayerOf(step, pair.first, step.inputs[ops::kData]);
  const Step second = partOf(
      step, pair.depthwise,
      {first.outputs[0], step.inputs[ops::kDepthwiseWeights], inputOf(step, ops::kDepthwiseBias)},
      step.outputs[0]);
  const Chain chain = std::make_shared<std::vector<Step>>(std::vector{first, second});
  Candidates candidates;
  for (const kernels::DepthwisePairVariant& variant : kernels::depthwisePairVariants(
           preparation.gpu, convolutionProblemOf(first), convolutionProblemOf(second))) {
    const auto build = [chain, variant, &store = preparation.weights] {
      return std::optional(depthwisePairKernel(chain->front(), chain->back(), variant, store));
    };
    candidates.push_back({variant.name, build, BuildCost::Slight});
  }
  offerInTurn(candidates, preparation, chain);
  return candidates;
}

// Also a copy into the layout and type that convolutions read.
Step channelPaddingOf(const Step& pair) {
  const Operand& image = pair.inputs[ops::kData];
  Shape padded = image.layout.shape;
  padded[1] = pair.constant(ops::kWeights).shape()[1];
  Ints amounts(2 * padded.size(), 0);
  amounts[padded.size() + 1] = padded[1] - image.layout.shape[1];
  const Operand pads{.present = true,
                     .constant = HostTensor::of<int64_t>({std::ssize(amounts)}, amounts)};
  return partOf(pair, ops::Pad{}, {image, pads}, halvesBetween(padded));
}

Candidates pooledStemCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto& pair = step.op.get<ops::ConvPool>();
  const Step padding = channelPaddingOf(step);
  const Step stem = firstLayerOf(step, pair.first, padding.outputs[0]);
  const Step pool = partOf(step, pair.pool, stem.outputs, step.outputs[0]);
  const Chain chain = std::make_shared<std::vector<Step>>(std::vector{padding, stem, pool});

  kernels::PooledStemProblem problem{
      .convolution = convolutionProblemOf(stem),
      .filterChannels = static_cast<int>(stem.inputs[ops::kData].layout.shape[1]),
      .activation = LoweredEpilogue::activationOf(stem),
      .maximum = windowProblemOf(pool, pair.pool.geometry(pool.inputs[0].layout.shape))};
  problem.convolution.input = viewOf(step.inputs[ops::kData].layout);
  Candidates candidates;
  for (const kernels::ConvolutionVariant& variant :
       kernels::pooledStemVariants(preparation.gpu, problem)) {
    const auto build = [chain, variant, &store = preparation.weights] {
      return std::optional(convolutionKernel((*chain)[1], variant, store));
    };
    candidates.push_back({variant.name, build, BuildCost::Slight});
  }
  offerInTurn(candidates, preparation, chain);
  return candidates;
}

}  // namespace

void addLayerPairFactories(FactoryTable& table) {
  table.add<ops::ConvDepthwise>(depthwisePairCandidates);
  table.add<ops::ConvPool>(pooledStemCandidates);
}

}  // namespace saker::cuda
