// Forms of nodes that several rules look for.
#include <cmath>
#include <cstring>

#include "rules/rules.hpp"

namespace saker::rules {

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

Values operandsOf(const Rewrite& at, ValueId value, Function function) {
  const Node* node = at.producer(value);
  const Instruction* instruction = soleInstruction(node);
  return instruction != nullptr && instruction->function == function ? node->inputs : Values{};
}

std::optional<double> uniformValue(const Tensor& constant) {
  if (!constant || constant.count() == 0) return {};
  const auto* bytes = static_cast<const std::byte*>(constant.data());
  const size_t size = sizeOf(constant.type());
  if (std::memcmp(bytes, bytes + size, constant.bytes() - size) != 0) return {};
  const double value = Tensor(constant.type(), {}, constant.storage()).toScalar();
  if (isInteger(constant.type()) && std::abs(value) >= 0x1p53) return {};
  return value;
}

std::optional<ops::Pad::Amounts> zeroPadding(const Rewrite& at, const Node* node) {
  const auto* pad = node != nullptr ? node->op.as<ops::Pad>() : nullptr;
  if (pad == nullptr || pad->mode != ops::Pad::Mode::Constant) return {};
  if (!at.hasSettledParameters(*node) || !at.hasRank(node->inputs[0])) return {};
  const Tensor value = at.constantOf(node->input(2));
  if (value && value.toScalar() != 0) return {};
  ops::Pad::Amounts amounts = ops::Pad::amounts(
      at.rank(node->inputs[0]), at.constantOf(node->inputs[1]), at.constantOf(node->input(3)));
  for (size_t axis = 0; axis < amounts.begin.size(); ++axis) {
    if (amounts.begin[axis] < 0 || amounts.end[axis] < 0) return {};
  }
  return amounts;
}

ValueId addZeroPadding(Builder& builder, ValueId value, const ops::Pad::Amounts& amounts) {
  Ints pads = amounts.begin;
  pads.insert(pads.end(), amounts.end.begin(), amounts.end.end());
  return builder.add(ops::Pad{}, {value, builder.ints(pads)});
}

}  // namespace saker::rules
