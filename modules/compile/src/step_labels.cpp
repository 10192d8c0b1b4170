// Names of steps.
#include "step_labels.hpp"

#include <algorithm>

#include "graph/ops/custom.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"

namespace saker {

std::string labelOf(const Op& op) {
  if (const auto* elementwise = op.as<ops::Elementwise>()) {
    std::string functions = elementwise->program.summary();
    if (functions.find('+') == std::string::npos && !functions.empty()) return functions;
    const Instruction& first = elementwise->program.code.front();
    if (isEightBit(first.type) && (functions == "Cast+Mul" || functions == "Cast+Sub+Mul" ||
                                   functions == "Cast+DecodeFloat8+Mul")) {
      return "Dequantize";
    }
  } else if (const auto* conv = op.as<ops::QuantizedConv>()) {
    return conv->isProduct ? "MatMul" : "Conv";
  } else if (const auto* custom = op.as<ops::Custom>()) {
    return custom->layer->definition().type;
  } else if (const auto* region = op.as<ops::Fused>()) {
    return std::string(region->patternName());
  } else if (const auto* pool = op.as<ops::Pool>()) {
    return pool->kind == ops::Pool::Kind::Max ? "MaxPool" : "AveragePool";
  } else if (const auto* reduce = op.as<ops::Reduce>()) {
    constexpr std::array kKinds{"Sum", "Mean", "Max", "Min", "Prod"};
    return text("Reduce", kKinds[static_cast<size_t>(reduce->kind)]);
  }
  return std::string(op.name());
}

std::string labelOfCopy(const Layout& from, const Layout& to) {
  if (std::count(from.strides.begin(), from.strides.end(), 0) > 0) return "Expand";
  if (from.order() != to.order()) return "Transpose";
  if (!from.isPacked()) return "Slice";
  return from.type != to.type ? "Cast" : "Copy";
}

}  // namespace saker
