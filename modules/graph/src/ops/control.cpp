// Shape rules of If and Loop.
#include "graph/ops/control.hpp"

namespace saker::ops {
namespace {

const TensorInfo& outputInfo(const Graph& graph, size_t output) {
  require(output < graph.outputs.size(), "a subgraph has ", graph.outputs.size(),
          " outputs, expected at least ", output + 1);
  return graph.info(graph.outputs[output].value);
}

// Sets the rank where both sides agree on it. Sizes are the subgraph's to decide, as it runs.
void setCommonRank(Inference& io, size_t output, const std::optional<Shape>& first,
                   const std::optional<Shape>& second) {
  if (first && second && first->size() == second->size()) {
    io.setShape(output, Shape(first->size(), kUnknown));
  }
}

}  // namespace

DType If::outputType(size_t output, const Inference& /*io*/) const {
  const DType type = outputInfo(*thenBranch, output).type;
  const DType other = outputInfo(*elseBranch, output).type;
  require(type == other, "the branches give ", type, " and ", other, " for output ", output);
  return type;
}

void If::infer(Inference& io) const {
  require(mayEqual(elementCount(io.shape(0)), 1), "expected one condition, found ", io.shape(0));
  for (const Graph* branch : {thenBranch.get(), elseBranch.get()}) {
    require(branch->inputs.size() + 1 == io.inputCount(), "a branch takes ", branch->inputs.size(),
            " inputs, found ", io.inputCount() - 1);
  }
  for (size_t i = 0; i < io.outputCount(); ++i) {
    setCommonRank(io, i, outputInfo(*thenBranch, i).shape, outputInfo(*elseBranch, i).shape);
  }
}

DType Loop::outputType(size_t output, const Inference& /*io*/) const {
  return outputInfo(*body, output + 1).type;
}

void Loop::infer(Inference& io) const {
  const size_t inputs = std::max<size_t>(io.inputCount(), 2);
  require(body->inputs.size() == inputs, "the body takes ", body->inputs.size(), " inputs, found ",
          inputs);
  require(carried >= 0 && static_cast<size_t>(carried) + 2 <= inputs, "a loop carries ", carried,
          " values but has ", inputs, " inputs");
  require(joined >= 0 && joined < std::ssize(body->outputs) - carried, "a loop cannot join ",
          joined, " of its body's outputs");
  for (size_t i = 0; i < io.outputCount(); ++i) {
    const TensorInfo& given = outputInfo(*body, i + 1);
    if (static_cast<int64_t>(i) < carried) {
      require(given.type == io.type(i + 2), "a carried value enters as ", io.type(i + 2),
              " and leaves as ", given.type);
      setCommonRank(io, i, given.shape, io.shape(i + 2));
    } else if (given.shape) {
      io.setShape(i, Shape(given.shape->size() + (joins(i) ? 0 : 1), kUnknown));
    }
  }
}

}  // namespace saker::ops
