// What follows the bare sums of a convolution or product.
#include "primitives/tail.hpp"

#include "graph/ops/linear.hpp"

namespace saker::cuda {
namespace {

Place broadcast(const Place& place, const Shape& shape) {
  return place.as(place.layout.broadcastTo(shape));
}

Place biasOf(const Step& step) {
  const HostTensor constant = step.constant(ops::kBias);
  const Place bias =
      constant ? Place::of(constant, constant.layout()) : Place::input(step, ops::kBias);
  const Shape& shape = step.outputs[0].layout.shape;
  Layout spread{bias.layout.type, shape, Ints(shape.size(), 0)};
  if (bias.layout.count() > 1) {
    spread.strides[step.op.is<ops::MatMul>() ? shape.size() - 1 : 1] = bias.layout.strides[0];
  }
  return bias.as(spread);
}

// Its inputs are the sums, the bias if there is one, and the epilogue's operands.
ScalarProgram programOf(const ScalarProgram& epilogue, bool hasBias) {
  ScalarProgram program{{{Function::Input, DType::Float32, {0}}}};
  if (hasBias) {
    program.code.push_back({Function::Input, DType::Float32, {1}});
    program.code.push_back({Function::Add, DType::Float32, {0, 1}});
  }
  const auto start = static_cast<int>(program.code.size());
  for (Instruction instruction : epilogue.code) {
    for (int i = 0; i < arityOf(instruction.function); ++i) instruction.args[i] += start;
    if (instruction.function == Function::Input && instruction.args[0] == 0) {
      instruction = {Function::Cast, DType::Float32, {start - 1}};
    } else if (instruction.function == Function::Input && hasBias) {
      ++instruction.args[0];
    }
    program.code.push_back(instruction);
  }
  return program;
}

}  // namespace

Tail::Tail(const Step& step) : epilogue(*ops::epilogueOf(step.op)), output(Place::output(step, 0)) {
  if (step.has(ops::kBias)) bias = biasOf(step);
  for (size_t i = ops::epilogueOperand(1); i < step.inputs.size(); ++i) {
    operands.push_back(broadcast(Place::input(step, i), output.layout.shape));
  }
}

std::optional<Tail> Tail::viewed(
    const std::function<std::optional<Layout>(const Layout&)>& change) const {
  Tail changed = *this;
  std::vector<Place*> places{&changed.output};
  if (changed.bias) places.push_back(&*changed.bias);
  for (Place& operand : changed.operands) places.push_back(&operand);
  for (Place* place : places) {
    std::optional<Layout> layout = change(place->layout);
    if (!layout) return std::nullopt;
    place->layout = std::move(*layout);
  }
  return changed;
}

void Tail::addTo(Sequence& sequence, const Place& sums) const {
  std::vector<Place> inputs{sums};
  if (bias) inputs.push_back(*bias);
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  sequence.addElementwise(programOf(epilogue, bias.has_value()), inputs, output);
}

std::optional<Tail::Fusable> Tail::fusable() const {
  const std::optional<SimpleEpilogue> simple = asSimpleEpilogue(epilogue);
  if (!simple || (bias && !bias->constant)) return std::nullopt;
  Fusable parts;
  if (bias) {
    parts.bias = Place::of(bias->constant, Layout::dense(output.layout.type, bias->stored.shape));
  }
  if (const std::optional<int> added = simple->addend()) {
    parts.residual = operands[*added - 1];
    parts.residualLast = simple->addAfter.has_value();
    if (parts.residual->layout.type != output.layout.type) return std::nullopt;
  }
  if (simple->activation) parts.activation = simple->activation->function;
  return parts;
}

Candidates emptySumCandidates(const Preparation& preparation) {
  Candidates candidates;
  offerSequences(candidates, preparation, "epilogue of empty sums", 1,
                 [tail = Tail(preparation.step)](Sequence& sequence, size_t /*number*/) {
                   tail.addTo(sequence, sequence.zeros(Layout::dense(DType::Float32, {})));
                   return true;
                 });
  return candidates;
}

}  // namespace saker::cuda
