// Elementwise work: one description for fused kernels, epilogues and the CPU.
#pragma once

#include <array>

#include "function_table.hpp"
#include "graph/op.hpp"

namespace saker {

enum class Function : uint8_t {
  Input,    // the operand numbered args[0]
  Literal,  // the value a
  Cast,     // to the instruction's type, as castValue does
  Where,    // args[0] ? args[1] : args[2]
#define SAKER_ENUMERATOR(name, expression) name,
  SAKER_SCALAR_FUNCTIONS(SAKER_ENUMERATOR)
#undef SAKER_ENUMERATOR
};

std::string_view nameOf(Function function);
// The row's expression as source text; empty for the four functions that have no row.
std::string_view expressionOf(Function function);
// How many earlier instructions it reads.
int arityOf(Function function);
bool isActivation(Function function);

struct Instruction {
  Function function = Function::Input;
  DType type = DType::Float32;  // of the result
  std::array<int, 3> args{};    // earlier instructions
  double a = 0;
  double b = 0;
  SAKER_FIELDS(function, type, args, a, b)
};

// Straight-line code whose last instruction is the result. Each backend computes Float32 in float,
// whatever the operands are stored as.
struct ScalarProgram {
  std::vector<Instruction> code;
  SAKER_FIELDS(code)

  // One function of as many inputs. Fails on types that the function does not take.
  static ScalarProgram single(Function function, const std::vector<DType>& operandTypes,
                              double a = 0, double b = 0);
  static ScalarProgram cast(DType from, DType to);

  bool empty() const { return code.empty(); }
  const Instruction& result() const { return code.back(); }
  // The functions in order, as "Add+Relu".
  std::string summary() const;
};

// The epilogues that precompiled kernels and libraries take: activation(result + before) + after,
// with at most one of the two addends.
struct SimpleEpilogue {
  std::optional<int> addBefore;  // inputs of the program
  std::optional<Instruction> activation;
  std::optional<int> addAfter;

  std::optional<int> addend() const { return addBefore ? addBefore : addAfter; }
};
std::optional<SimpleEpilogue> asSimpleEpilogue(const ScalarProgram& epilogue);

namespace ops {

// Inputs: the program's, broadcast against each other.
struct Elementwise {
  static constexpr OpSignature kSignature{"Elementwise", 1, kAnyCount};
  ScalarProgram program;
  SAKER_FIELDS(program)
  DType outputType(size_t output, const Inference& io) const;
  void infer(Inference& io) const;
};

}  // namespace ops
}  // namespace saker
