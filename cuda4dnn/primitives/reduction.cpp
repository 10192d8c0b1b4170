// Primitives of the ops that combine elements along axes.
#include "graph/ops/reduction.hpp"

#include "graph/ops/cumulative.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/group_norm.hpp"
#include "kernels/normalize.hpp"
#include "kernels/reduce.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"

namespace saker::cuda {
namespace {

kernels::TensorView broadcastView(const Step& step, size_t input) {
  if (!step.has(input)) return {};
  return narrowViewOf(step.inputs[input].layout.broadcastTo(step.inputs[0].layout.shape));
}

Candidates reduceCandidates(const Preparation& preparation) {
  static_assert(sameNumber(kernels::ReduceKind::Product, ops::Reduce::Kind::Product));
  const Step& step = preparation.step;
  const auto kind = static_cast<kernels::ReduceKind>(step.op.get<ops::Reduce>().kind);
  const auto in = inputView(step, 0);
  const auto out =
      reducedView(step.outputs[0].layout, ops::Reduce::reducedAxes(in.rank, step.constant(1)));
  const auto run = [=](const Call& call) {
    return kernels::reduce(call.gpu, call.stream, kind, in.at(call.input(0)), out.at(call.output()),
                           call.launch.workspace);
  };
  return ownKernel(preparation, "reduce", run, kernels::reduceWorkspaceBytes(in, out));
}

Candidates softmaxCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto op = step.op.get<ops::Softmax>();
  const auto in = inputView(step, 0);
  const auto out = outputView(step);
  const int axis = normalizeAxis(op.axis, in.rank);
  return ownKernel(preparation, "softmax", [=](const Call& call) {
    return kernels::softmax(call.gpu, call.stream, in.at(call.input(0)), out.at(call.output()),
                            axis, op.logarithm);
  });
}

Candidates layerNormCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto op = step.op.get<ops::LayerNorm>();
  const kernels::LayerNormOperands views{.input = inputView(step, 0),
                                         .residual = broadcastView(step, 3),
                                         .scale = broadcastView(step, 1),
                                         .bias = broadcastView(step, 2),
                                         .output = outputView(step, 0),
                                         .sum = outputView(step, 1)};
  const int axis = normalizeAxis(op.axis, views.input.rank);
  return ownKernel(preparation, "layer_norm", [=](const Call& call) {
    return kernels::layerNorm(call.gpu, call.stream,
                              {views.input.at(call.input(0)), views.residual.at(call.input(3)),
                               views.scale.at(call.input(1)), views.bias.at(call.input(2)),
                               views.output.at(call.output(0)), views.sum.at(call.output(1))},
                              axis, op.epsilon, op.subtractMean);
  });
}

Candidates groupNormCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto op = step.op.get<ops::GroupNorm>();
  const kernels::GroupNormOperands views{inputView(step, 0), inputView(step, 1), inputView(step, 2),
                                         outputView(step)};
  const auto groups = static_cast<int>(op.groupCount(views.input.sizes[1]));
  const auto run = [=](const Call& call) {
    return kernels::groupNorm(call.gpu, call.stream,
                              {views.input.at(call.input(0)), views.scale.at(call.input(1)),
                               views.bias.at(call.input(2)), views.output.at(call.output())},
                              groups, op.epsilon, call.launch.workspace);
  };
  return ownKernel(preparation, "group_norm", run, kernels::groupNormWorkspaceBytes(views.input));
}

Candidates lrnCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto& op = step.op.get<ops::Lrn>();
  const kernels::LocalResponse settings{static_cast<int>(op.size), op.alpha, op.beta, op.bias};
  return unaryKernel(preparation, "local_response_norm", kernels::localResponseNorm, settings);
}

Candidates cumulativeCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto& op = step.op.get<ops::Cumulative>();
  const int axis = ops::Cumulative::axisOf(step.inputs[0].layout.rank(), step.constant(1));
  return unaryKernel(preparation, "accumulate", kernels::accumulate,
                     kernels::Accumulation{axis, op.product, op.exclusive, op.reverse});
}

}  // namespace

void addReductionFactories(FactoryTable& table) {
  table.add<ops::Reduce>(reduceCandidates);
  table.add<ops::Softmax>(softmaxCandidates);
  table.add<ops::LayerNorm>(layerNormCandidates);
  table.add<ops::GroupNorm>(groupNormCandidates);
  table.add<ops::Lrn>(lrnCandidates);
  table.add<ops::Cumulative>(cumulativeCandidates);
}

}  // namespace saker::cuda
