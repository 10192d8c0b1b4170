// What shape rules take on trust from the importers, and a file must prove.
#include "graph/ops/control.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/reduction.hpp"
#include "stored_ops.hpp"

namespace saker::engine_file {
namespace {

using Inputs = std::span<const TensorInfo* const>;

std::vector<DType> typesOf(Inputs inputs) {
  std::vector<DType> types;
  for (const TensorInfo* input : inputs) {
    require(input != nullptr, "an input is missing");
    types.push_back(input->type);
  }
  return types;
}

DType resultTypeOf(const Instruction& instruction, std::span<const Instruction> earlier,
                   const std::vector<DType>& inputs) {
  const Function function = instruction.function;
  const auto [first, second, third] = instruction.args;
  if (function == Function::Input) {
    require(first >= 0 && first < std::ssize(inputs) && second == 0 && third == 0,
            "a program reads an input that is not one of the node's ", inputs.size());
    return inputs[first];
  }
  std::vector<DType> operands;
  for (const int argument : instruction.args) {
    const bool isRead = std::ssize(operands) < arityOf(function);
    require(isRead ? argument >= 0 && argument < std::ssize(earlier) : argument == 0,
            "instruction ", earlier.size(), " (", nameOf(function), ") cannot have the argument ",
            argument);
    if (isRead) operands.push_back(earlier[argument].type);
  }
  if (function == Function::Literal || function == Function::Cast) {
    return computedAs(instruction.type);
  }
  return ScalarProgram::single(function, operands).result().type;
}

void checkProgram(const ScalarProgram& program, const std::vector<DType>& inputs) {
  const std::span code = program.code;
  std::vector<bool> isRead(inputs.size());
  for (size_t i = 0; i < code.size(); ++i) {
    const DType type = resultTypeOf(code[i], code.first(i), inputs);
    require(type == code[i].type, "instruction ", i, " (", nameOf(code[i].function), ") gives ",
            type, ", but is stored with ", code[i].type);
    if (code[i].function == Function::Input) isRead[code[i].args[0]] = true;
  }
  require(isRead == std::vector<bool>(inputs.size(), true), "a program leaves an input unread");
}

void checkCall(const Subgraph& graph, const std::vector<DType>& arguments, size_t results) {
  require(graph != nullptr, "a subgraph is missing");
  require(graph->inputs.size() == arguments.size() && graph->outputs.size() >= results,
          "expected a subgraph of ", arguments.size(), " inputs and ", results, " outputs, found ",
          graph->inputs.size(), " and ", graph->outputs.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const DType taken = graph->info(graph->inputs[i].value).type;
    require(taken == arguments[i], "input ", i, " of a subgraph takes ", taken, ", found ",
            arguments[i]);
  }
}

void checkLoop(const ops::Loop& loop, Inputs inputs, size_t outputs) {
  const std::vector<DType> passed = typesOf(inputs.subspan(std::min<size_t>(inputs.size(), 2)));
  std::vector<DType> arguments{DType::Int64, DType::Bool};
  arguments.insert(arguments.end(), passed.begin(), passed.end());
  checkCall(loop.body, arguments, outputs + 1);
  require(loop.carried >= 0 && std::cmp_less_equal(loop.carried, std::min(passed.size(), outputs)),
          "a loop of ", inputs.size(), " inputs and ", outputs, " outputs cannot carry ",
          loop.carried, " values");
}

void checkCustom(const ops::Custom& custom, Inputs inputs, size_t outputs) {
  constexpr int64_t kMostAxesOfMat = 32;
  require(custom.layer != nullptr && custom.ranks.size() == outputs && custom.outputsRead >= 0 &&
              std::cmp_less_equal(custom.outputsRead, outputs),
          "expected a custom layer with a rank for each of ", outputs, " outputs");
  for (const int64_t rank : custom.ranks) {
    require(rank >= kUnknown && rank <= kMostAxesOfMat, "an output cannot have ", rank, " axes");
  }
  for (const DType type : typesOf(inputs)) {
    require(type == DType::Float32, "a custom layer cannot take ", type);
  }
}

// Fusions belong to the compiler, whose forms change from release to release.
bool isFused(const Op& op, size_t inputs) {
  if (const ScalarProgram* epilogue = ops::epilogueOf(op)) {
    return !epilogue->empty() || inputs > ops::kBias + 1;
  }
  if (const auto* quantize = op.as<ops::Quantize>()) return quantize->extraChannels != 0;
  return op.is<ops::LayerNorm>() && inputs > 3;
}

}  // namespace

void checkStoredNode(const Op& op, Inputs inputs, size_t outputs) {
  require(!isFused(op, inputs.size()), "a fused ", op.name(), " has no stored form");
  if (const auto* elementwise = op.as<ops::Elementwise>()) {
    checkProgram(elementwise->program, typesOf(inputs));
  } else if (const auto* custom = op.as<ops::Custom>()) {
    checkCustom(*custom, inputs, outputs);
  } else if (const auto* loop = op.as<ops::Loop>()) {
    checkLoop(*loop, inputs, outputs);
  } else if (const auto* choice = op.as<ops::If>()) {
    require(!inputs.empty(), "the condition is missing");
    for (const Subgraph& branch : {choice->thenBranch, choice->elseBranch}) {
      checkCall(branch, typesOf(inputs.subspan(1)), outputs);
    }
  }
}

}  // namespace saker::engine_file
