// Questions about convolutions that several rules ask.
#include "rules/convolutions.hpp"

#include <algorithm>

#include "compile/int8.hpp"

namespace saker::rules {

bool mayFoldLayers(const Rewrite& at) {
  const CompileOptions& options = at.compilation.options;
  const bool pinsToFp8 =
      options.precision == Precision::Fp8 && options.int8 && options.int8->pinsToEightBits();
  return at.compilation.gpu != nullptr && !at.compilation.quantizesAllLayers() && !pinsToFp8 &&
         at.isStatic(at.output()) && at.type(at.output()) == DType::Float32;
}

bool hasConstantFilters(const Rewrite& at, const Node& linear) {
  return at.constantOf(linear.inputs[ops::kWeights]) && at.isSettled(linear.input(ops::kBias)) &&
         at.isStatic(linear.inputs[ops::kData]) &&
         at.compilation.precisionOf(linear) == at.compilation.precisionOf(at.node);
}

const Node* bareConvolution(const Rewrite& at, ValueId value) {
  const Node* conv = at.soleProducer<ops::Conv>(value);
  const bool suits = conv != nullptr && conv->op.get<ops::Conv>().epilogue.empty() &&
                     hasConstantFilters(at, *conv);
  return suits ? conv : nullptr;
}

bool isPointwise(const Rewrite& at, const Node& conv) {
  const auto* op = conv.op.as<ops::Conv>();
  if (op == nullptr || op->groups != 1) return false;
  return op->geometry(at.shape(conv.inputs[ops::kData]), at.shape(conv.inputs[ops::kWeights]))
      .isPointwise();
}

}  // namespace saker::rules
