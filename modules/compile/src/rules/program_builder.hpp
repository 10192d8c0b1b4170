// Composes scalar programs, simplifying them as they grow.
#pragma once

#include <functional>

#include "graph/graph.hpp"
#include "graph/ops/elementwise.hpp"

namespace saker::rules {

// Instructions are known by their index; equal ones get the same.
class ProgramBuilder {
 public:
  int operand(ValueId value, DType type);
  int literal(double value, DType type);
  int emit(Instruction instruction);
  // Copies a program in, with `input(k)` as the instruction for its input k.
  int append(const ScalarProgram& program, const std::function<int(int)>& input);

  struct Composed {
    ScalarProgram program;
    Values operands;  // by the program's input numbers
  };
  // Leaves out what `result` does not need. Operands are numbered in the order they were named.
  Composed finish(int result) const;

 private:
  std::vector<Instruction> code_;
  Values operands_;
};

// A shorter way to compute `last`, which reads `code`: an activation that was spelled out, or an
// operation that changes nothing. Its arguments are indices into `code`.
std::optional<Instruction> shorterForm(const std::vector<Instruction>& code,
                                       const Instruction& last);

}  // namespace saker::rules
