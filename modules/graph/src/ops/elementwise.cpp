// Scalar programs: their functions' types, and the epilogues among them.
#include "graph/ops/elementwise.hpp"

#include <algorithm>

namespace saker {
namespace {

enum class Domain : uint8_t { Special, Activation, Float, Number, Integer, Comparison };

struct FunctionFacts {
  std::string_view name;
  std::string_view expression;
  int arity;
  Domain domain;
};

#define SAKER_ACTIVATION_ROW(name, expression) {#name, #expression, 1, Domain::Activation},
#define SAKER_FLOAT_1_ROW(name, expression) {#name, #expression, 1, Domain::Float},
#define SAKER_FLOAT_2_ROW(name, expression) {#name, #expression, 2, Domain::Float},
#define SAKER_NUMBER_1_ROW(name, expression) {#name, #expression, 1, Domain::Number},
#define SAKER_NUMBER_2_ROW(name, expression) {#name, #expression, 2, Domain::Number},
#define SAKER_INTEGER_ROW(name, expression) {#name, #expression, 2, Domain::Integer},
#define SAKER_COMPARISON_ROW(name, expression) {#name, #expression, 2, Domain::Comparison},

// clang-format off
constexpr FunctionFacts kFunctions[] = {
    {"Input", "", 0, Domain::Special},
    {"Literal", "", 0, Domain::Special},
    {"Cast", "", 1, Domain::Special},
    {"Where", "", 3, Domain::Special},
    SAKER_ACTIVATIONS(SAKER_ACTIVATION_ROW)
    SAKER_FLOAT_UNARY(SAKER_FLOAT_1_ROW)
    SAKER_FLOAT_BINARY(SAKER_FLOAT_2_ROW)
    SAKER_NUMBER_UNARY(SAKER_NUMBER_1_ROW)
    SAKER_NUMBER_BINARY(SAKER_NUMBER_2_ROW)
    SAKER_INTEGER_BINARY(SAKER_INTEGER_ROW)
    SAKER_COMPARISONS(SAKER_COMPARISON_ROW)
};
// clang-format on

const FunctionFacts& factsOf(Function function) {
  return kFunctions[static_cast<size_t>(function)];
}

bool takes(Function function, DType type) {
  switch (factsOf(function).domain) {
    case Domain::Activation:
    case Domain::Float:
      return isFloat(type);
    case Domain::Number:
      return type != DType::Bool;
    case Domain::Integer:
      return isInteger(type) || (type == DType::Bool && function <= Function::Xor);
    default:
      return true;
  }
}

DType resultType(Function function, std::span<const DType> types) {
  const std::string_view name = nameOf(function);
  require(std::ssize(types) == arityOf(function), name, " takes ", arityOf(function),
          " operands, found ", types.size());
  if (function == Function::Where) {
    require(types[0] == DType::Bool, "a condition must be bool, found ", types[0]);
    types = types.subspan(1);
  }
  require(types.front() == types.back(), "the operands of ", name, " must have one type, found ",
          types.front(), " and ", types.back());
  require(takes(function, types.front()), name, " does not take ", types.front());
  return factsOf(function).domain == Domain::Comparison ? DType::Bool : types.front();
}

// Where `at` adds an input other than 0, moves it to the other term and gives that input.
std::optional<int> takeAddend(const ScalarProgram& program, int& at) {
  const Instruction& sum = program.code[at];
  if (sum.function != Function::Add) return std::nullopt;
  for (const int side : {0, 1}) {
    const Instruction& term = program.code[sum.args[side]];
    if (term.function == Function::Input && term.args[0] != 0) {
      at = sum.args[1 - side];
      return term.args[0];
    }
  }
  return std::nullopt;
}

}  // namespace

std::string_view nameOf(Function function) { return factsOf(function).name; }

std::string_view expressionOf(Function function) { return factsOf(function).expression; }

int arityOf(Function function) { return factsOf(function).arity; }

bool isActivation(Function function) { return factsOf(function).domain == Domain::Activation; }

ScalarProgram ScalarProgram::single(Function function, const std::vector<DType>& operandTypes,
                                    double a, double b) {
  require(arityOf(function) > 0, nameOf(function), " is not a function of operands");
  Instruction call{function, resultType(function, operandTypes), {}, a, b};
  ScalarProgram program;
  for (int i = 0; i < arityOf(function); ++i) {
    program.code.push_back({Function::Input, operandTypes[i], {i}});
    call.args[i] = i;
  }
  program.code.push_back(call);
  return program;
}

ScalarProgram ScalarProgram::cast(DType from, DType to) {
  return {{{Function::Input, from, {0}}, {Function::Cast, to, {0}}}};
}

std::string ScalarProgram::summary() const {
  std::string names;
  for (const Instruction& instruction : code) {
    if (arityOf(instruction.function) == 0) continue;
    names += text(names.empty() ? "" : "+", nameOf(instruction.function));
  }
  return names;
}

std::optional<SimpleEpilogue> asSimpleEpilogue(const ScalarProgram& epilogue) {
  SimpleEpilogue simple;
  if (epilogue.empty()) return simple;
  int at = static_cast<int>(epilogue.code.size()) - 1;
  const std::optional<int> lastAddend = takeAddend(epilogue, at);
  if (isActivation(epilogue.code[at].function)) {
    simple.activation = epilogue.code[at];
    at = simple.activation->args[0];
    simple.addAfter = lastAddend;
  }
  // At most one residual, so that a kernel needs one pointer.
  simple.addBefore = simple.activation ? takeAddend(epilogue, at) : lastAddend;
  const Instruction& start = epilogue.code[at];
  const bool startsFromResult = start.function == Function::Input && start.args[0] == 0;
  if (!startsFromResult || (simple.addBefore && simple.addAfter)) return std::nullopt;
  return simple;
}

namespace ops {

DType Elementwise::outputType(size_t /*output*/, const Inference& /*io*/) const {
  require(!program.empty(), "an elementwise op has no program");
  return program.result().type;
}

void Elementwise::infer(Inference& io) const {
  for (const Instruction& instruction : program.code) {
    if (instruction.function != Function::Input) continue;
    const DType found = io.type(instruction.args[0]);
    require(found == instruction.type, "expected an operand of ", instruction.type, ", found ",
            found);
  }
  Shape shape;
  for (size_t i = 0; i < io.inputCount(); ++i) shape = broadcastShapes(shape, io.shape(i));
  io.setShape(0, std::move(shape));
}

}  // namespace ops
}  // namespace saker
