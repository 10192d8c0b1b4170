// Runs a step through its op's reference.
#include "cpu/cpu.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"
#include "primitives/factories.hpp"

namespace saker::cpu {
namespace {

// Absent for an operand that is left out.
using DenseLayouts = std::vector<std::optional<Layout>>;

template <class Address>
std::vector<HostTensor> borrow(const DenseLayouts& layouts, std::span<Address> addresses) {
  // For operands that have only a shape: a tensor with no address would count as left out.
  static std::byte nothing;
  std::vector<HostTensor> tensors(layouts.size());
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (!layouts[i]) continue;
    void* address = addresses[i] != nullptr ? const_cast<void*>(addresses[i]) : &nothing;
    tensors[i] = HostTensor(layouts[i]->type, layouts[i]->shape, Memory(Memory(), address));
  }
  return tensors;
}

class ReferencePrimitive final : public Primitive {
 public:
  ReferencePrimitive(Op op, DenseLayouts inputs, DenseLayouts outputs)
      : op_(std::move(op)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  void run(const Launch& launch) const override {
    evaluate(op_, borrow(inputs_, launch.inputs), borrow(outputs_, launch.outputs));
  }
  std::string kernelName() const override { return "reference"; }

 private:
  Op op_;
  DenseLayouts inputs_;
  DenseLayouts outputs_;
};

Layout denseAsComputed(const Layout& layout) {
  return Layout::dense(computedAs(layout.type), layout.shape);
}

void setParameter(Step& step, size_t input, const Ints& values) {
  const HostTensor tensor = HostTensor::ofInts(values);
  step.inputs.resize(std::max(step.inputs.size(), input + 1));
  step.inputs[input] = {.present = true, .layout = tensor.layout(), .constant = tensor};
}

// Makes the op speak of axis `renumbered[a]` wherever it spoke of axis `a`.
void renumberAxes(Step& step, const Ints& renumbered) {
  const int rank = rankOf(renumbered);
  const auto translate = [&](Ints axes) {
    if (axes.empty()) return renumbered;
    for (int64_t& axis : axes) axis = renumbered[normalizeAxis(axis, rank)];
    return axes;
  };
  const auto translateParameter = [&](size_t input) {
    setParameter(step, input, translate(step.has(input) ? step.constant(input).toInts() : Ints()));
  };
  if (const auto* softmax = step.op.as<ops::Softmax>()) {
    step.op = ops::Softmax{translate({softmax->axis})[0], softmax->logarithm};
  } else if (const auto* resize = step.op.as<ops::Resize>()) {
    ops::Resize translated = *resize;
    translated.axes = translate(resize->axes);
    step.op = translated;
  } else if (const auto* reduce = step.op.as<ops::Reduce>()) {
    translateParameter(1);
    step.op = ops::Reduce{reduce->kind, true};
  } else {
    const auto [before, after] = ops::Pad::amounts(rank, step.constant(1), step.constant(3));
    Ints pads = before;
    pads.insert(pads.end(), after.begin(), after.end());
    setParameter(step, 1, pads);
    setParameter(step, 3, renumbered);
  }
}

void keepReducedAxes(Step& step) {
  Shape shape = step.inputs[0].layout.shape;
  const std::vector<bool> reduced = ops::Reduce::reducedAxes(rankOf(shape), step.constant(1));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (reduced[axis]) shape[axis] = 1;
  }
  step.outputs[0].layout = *step.outputs[0].layout.reshaped(shape);
}

}  // namespace

PrimitivePtr makeReference(const Step& step) {
  Staging staging(step);
  DenseLayouts inputs(step.inputs.size());
  DenseLayouts outputs(step.outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!step.has(i)) continue;
    inputs[i] = denseAsComputed(step.inputs[i].layout);
    const bool onlyShape = step.op.is<ops::ShapeOf>();
    if (!onlyShape) staging.wantInput(i, *inputs[i]);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!step.outputs[i].present) continue;
    outputs[i] = denseAsComputed(step.outputs[i].layout);
    staging.wantOutput(i, *outputs[i]);
  }
  return std::move(staging).wrap(std::make_shared<ReferencePrimitive>(step.op, inputs, outputs));
}

PrimitivePtr makeInStorageOrder(const Step& step, WeightStore& /*weights*/) {
  const Operand& data = step.inputs[0];
  if (data.constant || data.layout.isDense()) return nullptr;
  const Ints order = data.layout.order();
  Step transposed = step;
  if (step.op.is<ops::Reduce>()) keepReducedAxes(transposed);
  renumberAxes(transposed, inversePermutation(order));
  transposed.inputs[0].layout = data.layout.transposed(order);
  transposed.outputs[0].layout = transposed.outputs[0].layout.transposed(order);
  return makeReference(transposed);
}

}  // namespace saker::cpu
