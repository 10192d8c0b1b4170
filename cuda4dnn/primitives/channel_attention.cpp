// Attention among channels, alone or with the norms of its queries and keys.
#include "primitives/channel_attention.hpp"

#include <algorithm>

#include "graph/ops/attention.hpp"
#include "graph/ops/reduction.hpp"
#include "kernels/channel_attention.hpp"
#include "primitives/own_kernel.hpp"
#include "primitives/regions.hpp"

namespace saker::cuda {
namespace {

// Where a launch has each operand.
struct Inputs {
  size_t query = 0;
  size_t key = 1;
  size_t value = 2;
  size_t queryScale = 0;
  size_t keyScale = 0;
};

// `views` has all but the four tensors.
Candidates candidatesFor(const Preparation& preparation, const Inputs& inputs,
                         kernels::ChannelAttentionOperands views) {
  const Step& step = preparation.step;
  size_t alignment = step.outputs[0].alignment();
  const auto viewOfInput = [&](size_t input) {
    alignment = std::min(alignment, step.inputs[input].alignment());
    return viewOf(step.inputs[input].layout);
  };
  views.query = viewOfInput(inputs.query);
  views.key = viewOfInput(inputs.key);
  views.value = viewOfInput(inputs.value);
  views.output = viewOf(step.outputs[0].layout);
  Candidates candidates;
  for (const auto& [name, start] :
       kernels::channelAttentionVariants(preparation.gpu, views, alignment)) {
    const auto run = [views, inputs, start = start](const Call& call) {
      kernels::ChannelAttentionOperands placed = views;
      placed.query = views.query.at(call.input(inputs.query));
      placed.key = views.key.at(call.input(inputs.key));
      placed.value = views.value.at(call.input(inputs.value));
      placed.output = views.output.at(call.output());
      for (const auto& [norm, input] : {std::pair(&placed.queryNorm, inputs.queryScale),
                                        std::pair(&placed.keyNorm, inputs.keyScale)}) {
        if (norm->scale.rank > 0) norm->scale = norm->scale.at(call.input(input));
      }
      return start(placed, call.stream);
    };
    std::ranges::move(ownKernel(preparation, name, run), std::back_inserter(candidates));
  }
  return candidates;
}

kernels::ChannelNorm normOf(const Step& step) {
  return {viewOf(step.inputs[1].layout.broadcastTo(step.inputs[0].layout.shape)),
          step.op.get<ops::LayerNorm>().epsilon};
}

}  // namespace

Candidates channelAttentionCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  if (step.has(ops::Attention::kMask) || step.has(ops::Attention::kRowTerm)) return {};
  return candidatesFor(preparation, {}, {.scale = step.op.get<ops::Attention>().scale});
}

Candidates normAttentionCandidates(const Preparation& preparation, const Body& body) {
  const auto input = [&](size_t part, size_t index) {
    return regionInputOf(preparation.step, part, index).value();
  };
  return candidatesFor(preparation,
                       {input(0, 0), input(1, 0), input(2, 2), input(0, 1), input(1, 1)},
                       {.queryNorm = normOf((*body)[0]),
                        .keyNorm = normOf((*body)[1]),
                        .scale = body->back().op.get<ops::Attention>().scale});
}

}  // namespace saker::cuda
