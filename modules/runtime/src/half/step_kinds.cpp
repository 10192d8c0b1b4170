// An op that is not listed is taken to decide, and to hide what it reads.
#include "half/step_kinds.hpp"

#include <algorithm>

#include "graph/ops/attention.hpp"
#include "graph/ops/cumulative.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/group_norm.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/recurrent.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/sampling.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/two_stage.hpp"
#include "graph/ops/views.hpp"

namespace saker {
namespace {

template <class... Ops>
bool isAnyOf(const Op& op) {
  return (op.is<Ops>() || ...);
}

bool isListed(Function function, std::initializer_list<Function> functions) {
  return std::ranges::count(functions, function) > 0;
}

// Null for a step that has none.
const ScalarProgram* programOf(const Step& step) {
  const auto* elementwise = step.op.as<ops::Elementwise>();
  return elementwise != nullptr ? &elementwise->program : ops::epilogueOf(step.op);
}

bool movesOrMixes(const Op& op) {
  using namespace ops;
  return isViewOp(op) ||
         isAnyOf<Attention, Concat, Copy, CropAndResize, Cumulative, Gather, GatherElements,
                 GatherND, GridSample, GroupNorm, LayerNorm, LinearAttention, Lrn, Pad, Pool,
                 PyramidRoiAlign, Reduce, Resize, RoiAlign, ScatterElements, ScatterND, Softmax>(
             op);
}

}  // namespace

bool holdsComputedFloats(const Operand& operand) {
  return operand.buffer != kNoBuffer && !operand.constant &&
         computedAs(operand.layout.type) == DType::Float32;
}

bool holdsHalves(const Operand& operand) {
  return holdsComputedFloats(operand) && isStorageOnly(operand.layout.type);
}

bool multipliesInHalf(const Step& step) {
  if (step.op.is<ops::Fused>()) return std::ranges::any_of(bodyOf(step), multipliesInHalf);
  return step.precision == Precision::Fp16 &&
         (ops::epilogueOf(step.op) != nullptr || step.op.is<ops::Attention>());
}

bool isContinuous(const Step& step) {
  if (step.op.is<ops::Fused>()) return std::ranges::all_of(bodyOf(step), isContinuous);
  const ScalarProgram* program = programOf(step);
  if (program == nullptr) return movesOrMixes(step.op) || step.op.is<ops::Recurrent>();
  return std::ranges::all_of(program->code, [](const Instruction& each) {
    using enum Function;
    return isListed(each.function, {Input, Literal}) ||
           (isFloat(each.type) && !isListed(each.function, {Floor, Ceil, Round, Sign, Fmod}));
  });
}

bool passesOnOverflow(const Step& step) {
  if (step.op.is<ops::Fused>()) return std::ranges::all_of(bodyOf(step), passesOnOverflow);
  const ScalarProgram* program = programOf(step);
  if (program == nullptr) return movesOrMixes(step.op) || step.op.is<ops::ShapeOf>();
  return std::ranges::all_of(program->code, [](const Instruction& each) {
    using enum Function;
    return isFloat(each.type) &&
           isListed(each.function, {Input, Literal, Cast, Add, Sub, Mul, Neg, Abs, Sqrt, Relu,
                                    PRelu, LeakyRelu, Silu, Gelu, GeluTanh, HardSwish, Mish});
  });
}

}  // namespace saker
