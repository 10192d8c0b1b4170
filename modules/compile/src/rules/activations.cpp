// Recognises the activations that exporters spell out as arithmetic.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "rules/program_builder.hpp"

namespace saker::rules {
namespace {

constexpr int kNone = -1;

// Exporters round their constants to float32, some to fewer digits.
bool isNear(double value, double wanted) {
  return std::abs(value - wanted) <= 2e-6 * std::abs(wanted);
}

// A value as a number times other values.
struct Product {
  double coefficient = 1;
  std::vector<int> factors;
};

class ActivationMatcher {
 public:
  explicit ActivationMatcher(const std::vector<Instruction>& code) : code_(code) {}

  std::optional<Instruction> shorter(const Instruction& last) const {
    if (last.function == Function::Clip && last.a <= last.b) {
      return clipped(last, last.args[0], last.a, last.b);
    }
    if (!isFloat(last.type) || arityOf(last.function) != 2) return {};
    if (auto same = withoutNeutralOperand(last)) return same;
    switch (last.function) {
      case Function::Mul:
      case Function::Div:
        return gatedActivation(last);
      case Function::Max:
      case Function::Min:
        return boundedActivation(last);
      case Function::PRelu:
        if (!literal(last.args[1])) return {};
        return Instruction{Function::LeakyRelu, last.type, {last.args[0]}, *literal(last.args[1])};
      case Function::Pow:
        if (literal(last.args[1]) != 2.0) return {};
        return Instruction{Function::Mul, last.type, {last.args[0], last.args[0]}};
      default:
        return {};
    }
  }

 private:
  std::optional<double> literal(int at) const {
    return code_[at].function == Function::Literal ? std::optional(code_[at].a) : std::nullopt;
  }

  // The operand of a unary function, or kNone if `at` is something else.
  int inside(int at, Function function) const {
    return at != kNone && code_[at].function == function ? code_[at].args[0] : kNone;
  }

  // The other term of a sum with this number.
  int addedTo(int at, double number) const {
    if (at == kNone || code_[at].function != Function::Add) return kNone;
    for (const int side : {0, 1}) {
      if (literal(code_[at].args[side]) == number) return code_[at].args[1 - side];
    }
    return kNone;
  }

  std::optional<Instruction> withoutNeutralOperand(const Instruction& last) const {
    const Function function = last.function;
    const bool adds = function == Function::Add || function == Function::Sub;
    const bool scales = function == Function::Mul || function == Function::Div;
    if (!adds && !scales) return {};
    const double neutral = adds ? 0 : 1;
    if (literal(last.args[1]) == neutral) return code_[last.args[0]];
    const bool commutes = function == Function::Add || function == Function::Mul;
    if (commutes && literal(last.args[0]) == neutral) return code_[last.args[1]];
    return {};
  }

  // Takes a product apart, but leaves `whole` as it is.
  Product productOf(const Instruction& top, int whole) const {
    constexpr size_t kMostFactors = 4;
    constexpr int kMostParts = 24;  // shared parts could make the walk exponential
    Product product;
    std::vector<int> pending;
    const auto open = [&](const Instruction& in) {
      const bool isBinary = arityOf(in.function) == 2;
      const std::optional<double> right = isBinary ? literal(in.args[1]) : std::nullopt;
      if (in.function == Function::Mul) {
        pending.insert(pending.end(), {in.args[0], in.args[1]});
      } else if (in.function == Function::Div && right) {
        product.coefficient /= *right;
        pending.push_back(in.args[0]);
      } else if (in.function == Function::Pow && right == 3.0) {
        pending.insert(pending.end(), 3, in.args[0]);
      } else {
        return false;
      }
      return true;
    };
    if (!open(top)) return {};
    for (int parts = 0; !pending.empty(); ++parts) {
      const int at = pending.back();
      pending.pop_back();
      if (const auto number = literal(at)) {
        product.coefficient *= *number;
      } else if (at == whole || !open(code_[at])) {
        product.factors.push_back(at);
      }
      if (product.factors.size() > kMostFactors || parts == kMostParts) return {};
    }
    return product;
  }

  // Whether `at` is coefficient * x^power.
  bool isMultipleOf(int at, double coefficient, int x, size_t power = 1) const {
    if (at == kNone) return false;
    const Product product = productOf(code_[at], x);
    return isNear(product.coefficient, coefficient) &&
           product.factors == std::vector<int>(power, x);
  }

  // sqrt(2 / pi) * (x + 0.044715 x^3)
  bool isGeluPolynomial(int at, int x) const {
    if (at == kNone) return false;
    const Product product = productOf(code_[at], x);
    if (product.factors.size() != 1 ||
        !isNear(product.coefficient, std::sqrt(2 / std::numbers::pi))) {
      return false;
    }
    const Instruction& sum = code_[product.factors[0]];
    if (sum.function != Function::Add || (sum.args[0] != x && sum.args[1] != x)) return false;
    return isMultipleOf(sum.args[sum.args[0] == x ? 1 : 0], 0.044715, x, 3);
  }

  // The activation that is coefficient * x * gate.
  std::optional<Function> gateKind(double coefficient, int x, int gate) const {
    const Instruction& g = code_[gate];
    if (isNear(coefficient, 1)) {
      if (inside(gate, Function::Sigmoid) == x) return Function::Silu;
      if (inside(inside(gate, Function::Tanh), Function::Softplus) == x) return Function::Mish;
      if (inside(gate, Function::HardSigmoid) == x && isNear(g.a, 1.0 / 6) && g.b == 0.5) {
        return Function::HardSwish;
      }
    } else if (isNear(coefficient, 0.5)) {
      const int odd = addedTo(gate, 1);
      if (isMultipleOf(inside(odd, Function::Erf), std::sqrt(0.5), x)) return Function::Gelu;
      if (isGeluPolynomial(inside(odd, Function::Tanh), x)) return Function::GeluTanh;
    } else if (isNear(coefficient, 1.0 / 6) && g.a == 0 && g.b == 6) {
      if (addedTo(inside(gate, Function::Clip), 3) == x) return Function::HardSwish;
    }
    return {};
  }

  std::optional<Instruction> gatedActivation(const Instruction& last) const {
    // Without a gate a long chain of products would be searched in vain at each of its links.
    constexpr Function kGates[] = {Function::Sigmoid, Function::Tanh, Function::HardSigmoid,
                                   Function::Erf, Function::Clip};
    if (std::ranges::find_first_of(code_, kGates, {}, &Instruction::function) == code_.end())
      return {};
    for (int x = 0; x < std::ssize(code_); ++x) {
      const Product product = productOf(last, x);
      const std::vector<int>& factors = product.factors;
      if (factors.size() != 2 || (factors[0] != x && factors[1] != x)) continue;
      if (const auto kind = gateKind(product.coefficient, x, factors[factors[0] == x ? 1 : 0])) {
        return Instruction{*kind, last.type, {x}};
      }
    }
    return {};
  }

  std::optional<Instruction> boundedActivation(const Instruction& last) const {
    const bool isMax = last.function == Function::Max;
    for (const int side : {0, 1}) {
      const int x = last.args[side];
      const int other = last.args[1 - side];
      if (const auto bound = literal(other); bound && !std::isnan(*bound)) {
        return clipped(last, x, isMax ? *bound : -HUGE_VAL, isMax ? HUGE_VAL : *bound);
      }
      const Product slope = productOf(code_[other], x);
      if (isMax && slope.factors == std::vector{x} && slope.coefficient <= 1) {
        return Instruction{Function::LeakyRelu, last.type, {x}, slope.coefficient};
      }
    }
    return {};
  }

  // Joins the bounds with those of a Relu or a Clip just before, where the two ranges overlap.
  Instruction clipped(const Instruction& last, int x, double low, double high) const {
    const Instruction& before = code_[x];
    const bool isClip = before.function == Function::Clip;
    if (isClip || before.function == Function::Relu) {
      const double jointLow = std::max(low, isClip ? before.a : 0);
      const double jointHigh = std::min(high, isClip ? before.b : HUGE_VAL);
      if (jointLow <= jointHigh) {
        return {Function::Clip, last.type, {before.args[0]}, jointLow, jointHigh};
      }
    }
    if (low == 0 && high == HUGE_VAL) return {Function::Relu, last.type, {x}};
    return {Function::Clip, last.type, {x}, low, high};
  }

  const std::vector<Instruction>& code_;
};

}  // namespace

std::optional<Instruction> shorterForm(const std::vector<Instruction>& code,
                                       const Instruction& last) {
  return ActivationMatcher(code).shorter(last);
}

}  // namespace saker::rules
