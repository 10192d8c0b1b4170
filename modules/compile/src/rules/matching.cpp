// Forms of nodes that several rules look for.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/ops/linear.hpp"
#include "rules/rules.hpp"

namespace saker::rules {

bool runsInHalf(const Rewrite& at) {
  return at.compilation.gpu != nullptr && !at.compilation.isForcedToCpu(at.node) &&
         at.compilation.precisionOf(at.node) == Precision::Fp16;
}

const Instruction* soleInstruction(const Node* node) {
  const auto* elementwise = node != nullptr ? node->op.as<ops::Elementwise>() : nullptr;
  if (elementwise == nullptr) return nullptr;
  const std::vector<Instruction>& code = elementwise->program.code;
  const int operands = arityOf(code.back().function);
  if (std::ssize(code) != operands + 1 || std::ssize(node->inputs) != operands) return nullptr;
  for (int i = 0; i < operands; ++i) {
    const Instruction& operand = code[code.back().args[i]];
    if (operand.function != Function::Input || operand.args[0] != i) return nullptr;
  }
  return &code.back();
}

bool isPlainProduct(const Rewrite& at, const Node* node) {
  if (node == nullptr || !node->op.is<ops::MatMul>() || node->inputs.size() != 2) return false;
  const ValueId result = node->outputs[0];
  if (!at.isStatic(result) || at.type(result) != DType::Float32 || at.rank(result) < 3)
    return false;
  const Shape& shape = at.shape(result);
  return std::all_of(node->inputs.begin(), node->inputs.end(), [&](ValueId input) {
    return at.isStatic(input) && at.rank(input) == rankOf(shape) &&
           std::equal(shape.begin(), shape.end() - 2, at.shape(input).begin());
  });
}

Values operandsOf(const Rewrite& at, ValueId value, Function function) {
  const Node* node = at.producer(value);
  const Instruction* instruction = soleInstruction(node);
  return instruction != nullptr && instruction->function == function ? node->inputs : Values{};
}

std::optional<ChannelStep> channelStepOf(const Rewrite& at, const Node* node) {
  const Instruction* instruction = soleInstruction(node);
  if (instruction == nullptr || instruction->type != DType::Float32) return {};
  const Function function = instruction->function;
  const bool commutes = function == Function::Add || function == Function::Mul;
  if (!commutes && function != Function::Sub && function != Function::Div) return {};
  const size_t side = commutes && at.constantOf(node->inputs[0]) ? 1 : 0;
  const ChannelStep step{function, node->inputs[side], node->inputs[1 - side]};
  if (!at.constantOf(step.operand) || !at.sameShape(step.data, node->outputs[0])) return {};
  const Shape& data = at.shape(step.data);
  const Shape& shape = at.shape(step.operand);
  const int channels = rankOf(shape) - rankOf(data) + 1;
  const bool fits =
      data.size() >= 2 && elementCount(shape) == (channels >= 0 ? shape[channels] : 1);
  return fits ? std::optional(step) : std::nullopt;
}

ValueId beforeReshapes(const Rewrite& at, ValueId value) {
  for (const Node* node = at.producer(value); node != nullptr && isReshapeOp(node->op);
       node = at.producer(value)) {
    value = node->inputs[0];
  }
  return value;
}

ValueId cutBeforeReshapes(Rewrite& at, const Node& slice) {
  if (!at.hasSettledParameters(slice) || !at.isStatic(slice.inputs[0])) return kNoValue;
  const ValueId whole = beforeReshapes(at, slice.inputs[0]);
  const Shape& merged = at.shape(slice.inputs[0]);
  const std::vector<ops::Slice::Range> ranges = rangesOf(at, slice);
  bool cutsFirstAxis = whole != slice.inputs[0] && at.isStatic(whole) && at.rank(whole) > 0 &&
                       !merged.empty() && at.shape(whole)[0] == merged[0] && ranges[0].step == 1;
  for (size_t axis = 1; axis < ranges.size(); ++axis) {
    cutsFirstAxis = cutsFirstAxis && ranges[axis].size == merged[axis] && ranges[axis].step == 1;
  }
  return cutsFirstAxis ? at.slice(whole, 0, ranges[0].start, ranges[0].start + ranges[0].size)
                       : kNoValue;
}

std::optional<double> uniformValue(const HostTensor& constant) {
  if (!constant || constant.count() == 0) return {};
  const auto* bytes = static_cast<const std::byte*>(constant.data());
  const size_t size = sizeOf(constant.type());
  if (std::memcmp(bytes, bytes + size, constant.bytes() - size) != 0) return {};
  const double value = HostTensor(constant.type(), {}, constant.storage()).toScalar();
  if (isInteger(constant.type()) && std::abs(value) >= 0x1p53) return {};
  return value;
}

std::vector<ops::Slice::Range> rangesOf(const Rewrite& at, const Node& slice) {
  const std::vector<const TensorInfo*> inputs = at.graph().infos(slice.inputs);
  return ops::Slice::ranges(Inference(inputs, {}));
}

std::optional<Ints> pickedPositions(const Graph& graph, const Node& node, int64_t length) {
  if (!node.op.is<ops::Gather>() && !node.op.is<ops::Slice>()) return {};
  const std::vector<const TensorInfo*> inputs = graph.infos(node.inputs);
  const auto isSettled = [](const TensorInfo* input) { return !input || input->constant; };
  if (inputs[0]->shape != Shape{length} ||
      !std::all_of(inputs.begin() + 1, inputs.end(), isSettled)) {
    return {};
  }
  Ints positions;
  if (node.op.is<ops::Gather>()) {
    positions = inputs[1]->constant.toInts();
    for (int64_t& position : positions) position += position < 0 ? length : 0;
    return positions;
  }
  const ops::Slice::Range range = ops::Slice::ranges(Inference(inputs, {})).front();
  for (int64_t i = 0; i < range.size; ++i) positions.push_back(range.start + i * range.step);
  return positions;
}

std::optional<Graph> foldedWith(const Rewrite& at, Graph subgraph,
                                const std::vector<TensorInfo>& lastInputs) {
  const size_t first = subgraph.inputs.size() - lastInputs.size();
  for (size_t i = 0; i < lastInputs.size(); ++i) {
    subgraph.values[subgraph.inputs[first + i].value] = lastInputs[i];
  }
  Compilation trial = at.compilation;
  try {
    runPass({"fold a subgraph", false, {foldKnownSizes}}, subgraph, trial);
  } catch (const std::exception& error) {
    logDebug(text("a subgraph stays as it is: ", error.what()));
    return {};
  }
  return subgraph;
}

std::optional<ops::Pad::Amounts> paddingWith(const Rewrite& at, const Node* node, double number) {
  const auto* pad = node != nullptr ? node->op.as<ops::Pad>() : nullptr;
  if (pad == nullptr || pad->mode != ops::Pad::Mode::Constant) return {};
  if (!at.hasSettledParameters(*node) || !at.hasRank(node->inputs[0])) return {};
  const HostTensor value = at.constantOf(node->input(2));
  if ((value ? value.toScalar() : 0) != number) return {};
  ops::Pad::Amounts amounts = ops::Pad::amounts(
      at.rank(node->inputs[0]), at.constantOf(node->inputs[1]), at.constantOf(node->input(3)));
  for (size_t axis = 0; axis < amounts.begin.size(); ++axis) {
    if (amounts.begin[axis] < 0 || amounts.end[axis] < 0) return {};
  }
  return amounts;
}

std::optional<ops::Pad::Amounts> zeroPadding(const Rewrite& at, const Node* node) {
  return paddingWith(at, node, 0);
}

ValueId appendZeros(Builder& builder, ValueId value, int axis, int64_t extra) {
  const size_t rank = builder.shape(value).size();
  Ints pads(2 * rank, 0);
  pads[rank + axis] = extra;
  return builder.add(ops::Pad{}, {value, builder.ints(pads)});
}

}  // namespace saker::rules
