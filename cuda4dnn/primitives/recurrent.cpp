// The primitive of recurrent layers.
#include "graph/ops/recurrent.hpp"

#include <cmath>

#include "kernels/recurrent.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"

namespace saker::cuda {
namespace {

using kernels::GateActivation;
using kernels::Recurrence;
using ops::Recurrent;

Recurrence recurrenceOf(const Step& step) {
  static_assert(sameNumber(Recurrence::Cell::Lstm, Recurrent::Cell::Lstm) &&
                sameNumber(GateActivation::Kind::Softplus, Recurrent::Activation::Kind::Softplus));
  const auto& op = step.op.get<Recurrent>();
  const Shape& states = step.outputs[0].layout.shape;
  Recurrence settings{.cell = static_cast<Recurrence::Cell>(op.cell),
                      .steps = static_cast<int>(states[0]),
                      .sequences = static_cast<int>(states[1]),
                      .units = static_cast<int>(states[2]),
                      .clip = op.clip.value_or(INFINITY),
                      .reverse = op.reverse,
                      .linearBeforeReset = op.linearBeforeReset,
                      .coupleGates = op.coupleGates};
  for (size_t i = 0; i < op.activationCount(); ++i) {
    const Recurrent::Activation& each = op.activations[i];
    settings.activations[i] = {static_cast<GateActivation::Kind>(each.kind), each.alpha, each.beta};
  }
  return settings;
}

Candidates recurrentCandidates(const Preparation& preparation) {
  const Recurrence settings = recurrenceOf(preparation.step);
  const auto lengths = inputView(preparation.step, Recurrent::Lengths);
  const auto run = [=](const Call& call) {
    const auto in = [&](size_t input) { return static_cast<const float*>(call.input(input)); };
    const auto out = [&](size_t output) { return static_cast<float*>(call.output(output)); };
    return kernels::recur(call.gpu, call.stream, settings,
                          {in(Recurrent::Steps), in(Recurrent::Weights), in(Recurrent::Bias),
                           lengths.at(call.input(Recurrent::Lengths)), in(Recurrent::Hidden),
                           in(Recurrent::CellState), in(Recurrent::Peepholes), out(0), out(1),
                           out(2), call.launch.badIndex},
                          call.launch.workspace);
  };
  return ownKernel(preparation, "recurrent", run, kernels::recurrenceWorkspaceBytes(settings));
}

}  // namespace

void addRecurrentFactories(FactoryTable& table) { table.add<ops::Recurrent>(recurrentCandidates); }

}  // namespace saker::cuda
