// Composes scalar programs.
#include "rules/program_builder.hpp"

#include <algorithm>
#include <bit>

namespace saker::rules {
namespace {

// By bits, as 0 and -0 are different literals.
bool isSame(const Instruction& first, const Instruction& second) {
  const auto bits = [](double value) { return std::bit_cast<uint64_t>(value); };
  return first.function == second.function && first.type == second.type &&
         first.args == second.args && bits(first.a) == bits(second.a) &&
         bits(first.b) == bits(second.b);
}

}  // namespace

int ProgramBuilder::operand(ValueId value, DType type) {
  const auto number = std::find(operands_.begin(), operands_.end(), value) - operands_.begin();
  if (number == std::ssize(operands_)) operands_.push_back(value);
  return emit({Function::Input, type, {static_cast<int>(number)}});
}

int ProgramBuilder::literal(double value, DType type) {
  return emit({Function::Literal, type, {}, value});
}

int ProgramBuilder::emit(Instruction instruction) {
  if (const auto shorter = shorterForm(code_, instruction)) instruction = *shorter;
  const auto same = [&](const Instruction& known) { return isSame(known, instruction); };
  const auto index = std::find_if(code_.begin(), code_.end(), same) - code_.begin();
  if (index == std::ssize(code_)) code_.push_back(instruction);
  return static_cast<int>(index);
}

int ProgramBuilder::append(const ScalarProgram& program, const std::function<int(int)>& input) {
  std::vector<int> placed;
  for (Instruction instruction : program.code) {
    for (int i = 0; i < arityOf(instruction.function); ++i) {
      instruction.args[i] = placed[instruction.args[i]];
    }
    const bool isInput = instruction.function == Function::Input;
    placed.push_back(isInput ? input(instruction.args[0]) : emit(instruction));
  }
  return placed.back();
}

ProgramBuilder::Composed ProgramBuilder::finish(int result) const {
  std::vector<bool> needed(result + 1);
  needed[result] = true;
  for (int at = result; at >= 0; --at) {
    for (int i = 0; needed[at] && i < arityOf(code_[at].function); ++i) {
      needed[code_[at].args[i]] = true;
    }
  }
  Composed composed;
  std::vector<int> placed(result + 1);
  for (int at = 0; at <= result; ++at) {
    if (!needed[at]) continue;
    Instruction instruction = code_[at];
    for (int i = 0; i < arityOf(instruction.function); ++i) {
      instruction.args[i] = placed[instruction.args[i]];
    }
    if (instruction.function == Function::Input) {
      composed.operands.push_back(operands_[instruction.args[0]]);
      instruction.args[0] = static_cast<int>(composed.operands.size()) - 1;
    }
    placed[at] = static_cast<int>(composed.program.code.size());
    composed.program.code.push_back(instruction);
  }
  return composed;
}

}  // namespace saker::rules
