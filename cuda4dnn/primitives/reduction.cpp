// Primitives of the ops that combine elements along axes.
#include "graph/ops/reduction.hpp"

#include "graph/ops/cumulative.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/group_norm.hpp"
#include "kernels/normalize.hpp"
#include "kernels/reduce.hpp"
#include "primitives/factories.hpp"
#include "primitives/lowered_epilogue.hpp"
#include "primitives/own_kernel.hpp"
#include "primitives/quantized.hpp"
#include "primitives/regions.hpp"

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

// Where a launch has each operand of a LayerNorm.
struct NormInputs {
  std::optional<size_t> scale;
  std::optional<size_t> bias;
  std::optional<size_t> residual;
  std::optional<size_t> rows;
};

// `data` is how the first input lies.
Candidates normKernel(const Preparation& preparation, const Step& step, const Layout& data,
                      const NormInputs& inputs, const std::optional<QuantizedOutput>& bytes = {}) {
  const auto op = step.op.get<ops::LayerNorm>();
  const kernels::LayerNormOperands views{.input = narrowViewOf(data),
                                         .residual = broadcastView(step, 3),
                                         .scale = broadcastView(step, 1),
                                         .bias = broadcastView(step, 2),
                                         .output = bytes ? bytes->view : outputView(step, 0),
                                         .sum = outputView(step, 1)};
  const int axis = normalizeAxis(op.axis, views.input.rank);
  return ownKernel(preparation, "layer_norm", [=](const Call& call) {
    const auto input = [&](std::optional<size_t> index) {
      return index ? call.input(*index) : nullptr;
    };
    kernels::Quantizing quantizing = bytes ? bytes->quantizing : kernels::Quantizing();
    quantizing.notFinite = call.launch.notFinite;
    return kernels::layerNorm(
        call.gpu, call.stream,
        {views.input.at(call.input(0)), views.residual.at(input(inputs.residual)),
         views.scale.at(input(inputs.scale)), views.bias.at(input(inputs.bias)),
         views.output.at(call.output(0)), views.sum.at(call.output(1)),
         static_cast<const int32_t*>(input(inputs.rows)), quantizing},
        axis, op.epsilon, op.subtractMean);
  });
}

Candidates layerNormCandidates(const Preparation& preparation) {
  return normKernel(preparation, preparation.step, preparation.step.inputs[0].layout, {1, 2, 3});
}

// The data, the scale and the bias are the step's first inputs.
Candidates groupNormKernel(const Preparation& preparation, const ops::GroupNorm& op,
                           const std::optional<Instruction>& activation) {
  const Step& step = preparation.step;
  kernels::GroupNormOperands views{inputView(step, 0), inputView(step, 1), inputView(step, 2),
                                   outputView(step)};
  if (activation) {
    views.activation = activationFor(activation->function);
    views.a = static_cast<float>(activation->a);
    views.b = static_cast<float>(activation->b);
  }
  const auto groups = static_cast<int>(op.groupCount(views.input.sizes[1]));
  const auto run = [=](const Call& call) {
    return kernels::groupNorm(
        call.gpu, call.stream,
        {views.input.at(call.input(0)), views.scale.at(call.input(1)), views.bias.at(call.input(2)),
         views.output.at(call.output()), views.activation, views.a, views.b},
        groups, op.epsilon, call.launch.workspace);
  };
  return ownKernel(preparation, "group_norm", run, kernels::groupNormWorkspaceBytes(views.input));
}

Candidates groupNormCandidates(const Preparation& preparation) {
  return groupNormKernel(preparation, preparation.step.op.get<ops::GroupNorm>(), std::nullopt);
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

Candidates gatherNormCandidates(const Preparation& preparation, const Body& body) {
  const Step& region = preparation.step;
  Layout data = region.inputs[0].layout;
  requireNarrow(data);
  if (data.shape[0] == 1 || body->back().inputs[0].layout.shape[0] == 1) return {};
  data.shape = body->back().inputs[0].layout.shape;
  return normKernel(preparation, body->back(), data,
                    {regionInputOf(region, 1, 1), regionInputOf(region, 1, 2),
                     regionInputOf(region, 1, 3), regionInputOf(region, 0, 1)});
}

Candidates groupNormActivationCandidates(const Preparation& preparation, const Body& body) {
  return groupNormKernel(preparation, body->front().op.get<ops::GroupNorm>(),
                         body->back().op.get<ops::Elementwise>().program.code.back());
}

Candidates normQuantizeCandidates(const Preparation& preparation, const Body& body) {
  const Step& region = preparation.step;
  return reportingOverflow(normKernel(
      preparation, body->front(), region.inputs[0].layout,
      {regionInputOf(region, 0, 1), regionInputOf(region, 0, 2), regionInputOf(region, 0, 3)},
      QuantizedOutput(body->back())));
}

Candidates sumOfProductsCandidates(const Preparation& preparation, const Body& body) {
  const Step& sum = body->back();
  const Shape& shape = sum.inputs[0].layout.shape;
  // The kernel walks its first operand in the order of its memory.
  const size_t last = regionInputOf(preparation.step, 0, body->front().inputs.size() - 1).value();
  const size_t first = preparation.step.inputs[0].layout.shape == shape ? 0 : last;
  if (preparation.step.inputs[first].layout.shape != shape) return {};
  const auto in = inputView(preparation.step, first);
  const auto factor = narrowViewOf(preparation.step.inputs[last - first].layout.broadcastTo(shape));
  const auto out =
      reducedView(sum.outputs[0].layout, ops::Reduce::reducedAxes(in.rank, sum.constant(1)));
  const auto kind = static_cast<kernels::ReduceKind>(sum.op.get<ops::Reduce>().kind);
  const auto run = [=](const Call& call) {
    return kernels::reduceProducts(call.gpu, call.stream, kind, in.at(call.input(first)),
                                   factor.at(call.input(last - first)), out.at(call.output()),
                                   call.launch.workspace);
  };
  return ownKernel(preparation, "reduce_products", run, kernels::reduceWorkspaceBytes(in, out));
}

Candidates expectationCandidates(const Preparation& preparation, const Body& body) {
  const Step& region = preparation.step;
  const size_t other =
      regionInputOf(region, 1, 0).value_or(regionInputOf(region, 1, 1).value_or(0));
  const auto in = inputView(region, 0);
  const auto values = broadcastView(region, other);
  const int axis = normalizeAxis(body->front().op.get<ops::Softmax>().axis, in.rank);
  const auto out = reducedView(region.outputs[0].layout,
                               ops::Reduce::reducedAxes(in.rank, body->back().constant(1)));
  return ownKernel(preparation, "expectation", [=](const Call& call) {
    return kernels::expectation(call.gpu, call.stream, in.at(call.input(0)),
                                values.at(call.input(other)), out.at(call.output()), axis);
  });
}

void addReductionFactories(FactoryTable& table) {
  table.add<ops::Reduce>(reduceCandidates);
  table.add<ops::Softmax>(softmaxCandidates);
  table.add<ops::LayerNorm>(layerNormCandidates);
  table.add<ops::GroupNorm>(groupNormCandidates);
  table.add<ops::Lrn>(lrnCandidates);
  table.add<ops::Cumulative>(cumulativeCandidates);
}

}  // namespace saker::cuda
