// Finds dropout by what it computes, since each version of TensorFlow spells it differently.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "tensorflow/lowering.hpp"
#include "tensorflow/scalars.hpp"
#include "tensorflow/training.hpp"

namespace saker::tensorflow {
namespace {

struct Factor {
  Source source;
  bool divides = false;
};

bool isUniformNoise(const NodeDef& node) {
  return isOneOf(node.op, {"RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2"});
}

class DropoutFinder {
 public:
  explicit DropoutFinder(const Wiring& wiring) : wiring_(wiring) {}

  // Notes whether the node is noise or a mask. Its inputs must have been visited.
  void visit(const NodeDef& node) {
    if (isUniformNoise(node) || passesNoiseOn(node)) {
      noise_.insert(&node);
    } else if (const std::optional<double> share = shareKeptBy(node)) {
      masks_[&node] = *share;
    }
  }

  // The value that the node is a dropout of.
  std::optional<Source> valueDroppedBy(const NodeDef& node) {
    if (masks_.empty()) return std::nullopt;
    const std::vector<Factor> outer = factorsOf(node);
    for (size_t side = 0; side < outer.size(); ++side) {
      const std::vector<Factor> inner = factorsOf(wiring_.origin(outer[side].source));
      if (inner.empty() || outer[side].divides) continue;
      const Factor factors[] = {outer[1 - side], inner[0], inner[1]};
      std::array roles{0, 1, 2};
      do {
        const Factor& value = factors[roles[0]];
        if (!value.divides && cancel(factors[roles[1]], factors[roles[2]])) return value.source;
      } while (std::ranges::next_permutation(roles).found);
    }
    // With a rate of 0, an optimiser takes the scaling away.
    for (size_t side = 0; side < outer.size(); ++side) {
      if (shareOf(outer[side]) == 1 && !outer[1 - side].divides) return outer[1 - side].source;
    }
    return std::nullopt;
  }

 private:
  // The rate may be an input. Each unknown stands for a number of its own, so two results are equal
  // only where their formulas are.
  std::optional<double> numberAt(const Source& source) {
    return scalarAt(source, wiring_, [&](const NodeDef& node) {
      const double fraction =
          std::fmod(static_cast<double>(trials_.size() + 1) * std::numbers::phi, 1);
      return trials_.try_emplace(&node, 0.1 + 0.3 * fraction).first->second;
    });
  }

  bool isNoise(const Source& source) const { return noise_.contains(&wiring_.origin(source)); }

  // The number that a node of two inputs has beside noise on the given side.
  std::optional<double> besideNoise(const NodeDef& node, size_t side) {
    if (node.inputs.size() != 2 || !isNoise(node.inputs[side])) return std::nullopt;
    return numberAt(node.inputs[1 - side]);
  }
  std::optional<double> besideNoise(const NodeDef& node) {
    const std::optional<double> number = besideNoise(node, 0);
    return number ? number : besideNoise(node, 1);
  }

  // The noise is scaled to the range from 0 to 1, which it already has.
  bool passesNoiseOn(const NodeDef& node) {
    if (node.op == "Mul") return besideNoise(node) == 1;
    return isOneOf(node.op, {"Add", "AddV2"}) && besideNoise(node) == 0;
  }

  std::optional<double> shareKeptBy(const NodeDef& node) {
    if (noise_.empty() || node.inputs.empty()) return std::nullopt;
    if (node.op == "Cast") return shareOf({node.inputs[0]});
    if (node.op == "Floor") {
      const NodeDef& sum = wiring_.origin(node.inputs[0]);
      return isOneOf(sum.op, {"Add", "AddV2"}) ? besideNoise(sum) : std::nullopt;
    }
    const bool isLess = isOneOf(node.op, {"Less", "LessEqual"});
    if (!isLess && !isOneOf(node.op, {"Greater", "GreaterEqual"})) return std::nullopt;
    if (const std::optional<double> rate = besideNoise(node, isLess ? 1 : 0)) return 1 - *rate;
    return besideNoise(node, isLess ? 0 : 1);
  }

  // Absent unless the factor is a mask.
  std::optional<double> shareOf(const Factor& factor) const {
    const auto mask = masks_.find(&wiring_.origin(factor.source));
    return mask == masks_.end() || factor.divides ? std::nullopt : std::optional(mask->second);
  }

  bool cancel(const Factor& mask, const Factor& scale) {
    const std::optional<double> share = shareOf(mask);
    const std::optional<double> number = share ? numberAt(scale.source) : std::nullopt;
    constexpr double kRoundingOfHalf = 1e-3;
    return number &&
           std::abs((scale.divides ? *share / *number : *share * *number) - 1) < kRoundingOfHalf;
  }

  bool isZeros(const Source& source) {
    const NodeDef& node = wiring_.origin(source);
    if (node.op == "Fill" && node.inputs.size() == 2) return numberAt(node.inputs[1]) == 0;
    if (!node.value) return node.op == "ZerosLike" || numberAt(source) == 0;
    return std::ranges::count(node.value.toDoubles(), 0) == node.value.count();
  }

  // Two, or none. To choose between a value and 0 is to multiply by the condition.
  std::vector<Factor> factorsOf(const NodeDef& node) {
    const std::vector<Source>& inputs = node.inputs;
    if (isOneOf(node.op, {"Mul", "Div", "RealDiv"}) && inputs.size() == 2) {
      return {{inputs[0]}, {inputs[1], node.op != "Mul"}};
    }
    const bool isMasking = isOneOf(node.op, {"Select", "SelectV2"}) && inputs.size() == 3 &&
                           shareOf({inputs[0]}) && isZeros(inputs[2]);
    return isMasking ? std::vector<Factor>{{inputs[0]}, {inputs[1]}} : std::vector<Factor>();
  }

  const Wiring& wiring_;
  NodeSet noise_;                           // uniform from 0 to 1
  std::map<const NodeDef*, double> masks_;  // with the share of their elements that are 1
  std::map<const NodeDef*, double> trials_;
};

}  // namespace

void bypassDropout(const Order& order, const Wiring& wiring) {
  DropoutFinder finder(wiring);
  for (NodeDef* node : order) {
    // A call of a function of this name takes the flag for training too.
    if (node->op == "Dropout" && node->inputs.size() > 1 && !findCustomType(node->op)) {
      node->inputs.resize(1);
    }
    withContext([&] { return node->describe(); },
                [&] {
                  finder.visit(*node);
                  if (const std::optional<Source> value = finder.valueDroppedBy(*node)) {
                    node->op = "Identity";
                    node->inputs = {*value};
                  }
                });
  }
}

}  // namespace saker::tensorflow
