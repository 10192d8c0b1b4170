// Follows a value back through arithmetic and logic on single numbers.
#include "tensorflow/scalars.hpp"

#include <algorithm>
#include <cmath>

#include "tensorflow/lowering.hpp"

namespace saker::tensorflow {
namespace {

struct ScalarOp {
  std::string_view op;
  size_t operands;
  double (*apply)(double x, double y);
};

template <class Operation>
double ofBoth(double x, double y) {
  return Operation()(x, y);
}
double itself(double x, double /*y*/) { return x; }

constexpr ScalarOp kScalarOps[] = {
    {"Add", 2, ofBoth<std::plus<>>},
    {"AddV2", 2, ofBoth<std::plus<>>},
    {"Cast", 1, itself},
    {"Equal", 2, ofBoth<std::equal_to<>>},
    {"Greater", 2, ofBoth<std::greater<>>},
    {"GreaterEqual", 2, ofBoth<std::greater_equal<>>},
    {"Less", 2, ofBoth<std::less<>>},
    {"LessEqual", 2, ofBoth<std::less_equal<>>},
    {"LogicalAnd", 2, ofBoth<std::logical_and<>>},
    {"LogicalNot", 1, ofBoth<std::equal_to<>>},
    {"LogicalOr", 2, ofBoth<std::logical_or<>>},
    {"Mul", 2, ofBoth<std::multiplies<>>},
    {"NotEqual", 2, ofBoth<std::not_equal_to<>>},
    {"RealDiv", 2, ofBoth<std::divides<>>},
    {"Reciprocal", 1, [](double x, double /*y*/) { return 1 / x; }},
    {"Reshape", 1, itself},
    {"Squeeze", 1, itself},
    {"Sub", 2, ofBoth<std::minus<>>},
};

// `visits` bounds the work, as operands may be shared.
std::optional<double> evaluate(const Source& source, const Wiring& wiring, const Unknowns& unknowns,
                               int& visits) {
  if (--visits < 0) return std::nullopt;
  const NodeDef& node = wiring.origin(source);
  if (node.value && node.value.count() == 1) return node.value.toScalar();
  const auto* kind = std::ranges::find(kScalarOps, node.op, &ScalarOp::op);
  if (kind == std::end(kScalarOps) || node.inputs.size() < kind->operands) return unknowns(node);
  double operands[2] = {};
  for (size_t i = 0; i < kind->operands; ++i) {
    const std::optional<double> operand = evaluate(node.inputs[i], wiring, unknowns, visits);
    if (!operand) return std::nullopt;
    operands[i] = *operand;
  }
  const double result = kind->apply(operands[0], operands[1]);
  const DType type =
      node.op == "Cast" ? typeAttribute(node, "DstT", DType::Float32) : DType::Float32;
  if (type == DType::Bool) return result != 0 ? 1 : 0;
  return isFloat(type) ? result : std::trunc(result);
}

}  // namespace

std::optional<double> scalarAt(const Source& source, const Wiring& wiring,
                               const Unknowns& unknowns) {
  int visits = 64;
  return evaluate(source, wiring, unknowns, visits);
}

}  // namespace saker::tensorflow
