// Attention without a softmax.
#include "kernels/linear_attention.hpp"

#include "graph/ops/attention.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"

namespace saker::cuda {
namespace {

Candidates linearAttentionCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto& op = step.op.get<ops::LinearAttention>();
  const kernels::LinearAttentionOperands views{inputView(step, 0), inputView(step, 1),
                                               inputView(step, 2), outputView(step),
                                               op.rectifies,       op.epsilon};
  Candidates candidates;
  for (const auto& variant : kernels::linearAttentionVariants(preparation.gpu, views)) {
    const auto run = [views, start = variant.launch](const Call& call) {
      kernels::LinearAttentionOperands placed = views;
      placed.query = views.query.at(call.input(0));
      placed.key = views.key.at(call.input(1));
      placed.value = views.value.at(call.input(2));
      placed.output = views.output.at(call.output());
      return start(placed, call.launch.workspace, call.stream);
    };
    candidates.push_back(ownKernel(preparation, variant.name, run, variant.workspaceBytes).front());
  }
  return candidates;
}

}  // namespace

void addLinearAttentionFactories(FactoryTable& table) {
  table.add<ops::LinearAttention>(linearAttentionCandidates);
}

}  // namespace saker::cuda
