// Primitives of the ops that rank elements or pick some of them.
#include "graph/ops/selection.hpp"

#include "kernels/selection.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"

namespace saker::cuda {
namespace {

Candidates topKCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto op = step.op.get<ops::TopK>();
  const auto in = inputView(step, 0);
  const auto values = outputView(step, 0);
  const auto indices = outputView(step, 1);
  const int axis = normalizeAxis(op.axis, in.rank);
  const auto run = [=](const Call& call) {
    return kernels::topK(call.gpu, call.stream, in.at(call.input(0)), axis, op.largest,
                         values.at(call.output(0)), indices.at(call.output(1)),
                         call.launch.workspace);
  };
  return ownKernel(preparation, "top_k", run, kernels::topKWorkspaceBytes(in, axis, values));
}

Candidates argReduceCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto op = step.op.get<ops::ArgReduce>();
  const auto in = inputView(step, 0);
  const int axis = normalizeAxis(op.axis, in.rank);
  std::vector<bool> reduced(in.rank);
  reduced[axis] = true;
  const auto out = reducedView(step.outputs[0].layout, reduced);
  return ownKernel(preparation, "index_of_best", [=](const Call& call) {
    return kernels::indexOfBest(call.gpu, call.stream, in.at(call.input(0)), axis, op.largest,
                                op.lastIndex, out.at(call.output()));
  });
}

Candidates nonZeroCandidates(const Preparation& preparation) {
  const auto in = inputView(preparation.step, 0);
  const auto run = [in](const Call& call) {
    return kernels::nonZero(call.gpu, call.stream, in.at(call.input(0)),
                            static_cast<int64_t*>(call.output(0)),
                            static_cast<int64_t*>(call.output(1)), call.launch.workspace);
  };
  return ownKernel(preparation, "non_zero", run, kernels::nonZeroWorkspaceBytes(in));
}

}  // namespace

void addSelectionFactories(FactoryTable& table) {
  table.add<ops::TopK>(topKCandidates);
  table.add<ops::ArgReduce>(argReduceCandidates);
  table.add<ops::NonZero>(nonZeroCandidates);
}

}  // namespace saker::cuda
