// Which values a plan stores in 16 bits: those on their way into a convolution or a product.
// What follows the last of these (decoded boxes, scores), what is summed (squares, logits) and what
// is sampled at stays float32.
#include <algorithm>

#include "compile/operand_rules.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/views.hpp"
#include "placed_graph.hpp"

namespace saker {
namespace {

struct Wishes {
  bool half = false;      // some path leads to a Compute operand
  bool halfNext = false;  // one does with only views between
  bool exact = false;
};

bool onlyMoves(const Op& op) { return isViewOp(op) || op.is<ops::Concat>(); }

bool staysFloat32(const PlacedGraph& placed, const PlacedNode& node) {
  return placed.isWide(node) && node.precision == Precision::Fp32;
}

std::vector<Wishes> gatherWishes(const PlacedGraph& placed) {
  std::vector<Wishes> wishes(placed.values.size());
  for (auto node = placed.nodes.rbegin(); node != placed.nodes.rend(); ++node) {
    Wishes after;
    for (const ValueId output : node->outputs) {
      after.half |= wishes[output].half;
      after.halfNext |= wishes[output].halfNext;
      // A layer on the CPU needs float32 bits, not more precision.
      after.exact |= wishes[output].exact && !node->op.is<ops::Transfer>();
    }
    // Half holds more than 8 bits do.
    if (ops::lastOpOf(node->op).is<ops::Quantize>()) after = {.half = true};
    const bool sums = ops::lastOpOf(node->op).is<ops::Reduce>() || node->op.is<ops::Softmax>();
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i] == kNoValue || node->op.is<ops::ShapeOf>()) continue;
      Wishes& wish = wishes[node->inputs[i]];
      const Storage storage = ruleAt(node->support.inputs, i).storage;
      const bool staysWide = staysFloat32(placed, *node) && !isViewOp(node->op);
      if (storage == Storage::Exact || staysWide || node->op.signature().isParameter(i)) {
        wish.exact = true;
      } else if (storage == Storage::Compute) {
        wish.half = wish.halfNext = true;
      } else {
        wish.half |= after.half && !sums;
        wish.halfNext |= after.halfNext && onlyMoves(node->op);
        wish.exact |= after.exact;
      }
    }
  }
  return wishes;
}

class Chooser {
 public:
  explicit Chooser(PlacedGraph& placed)
      : placed_(placed), wishes_(gatherWishes(placed)), statistic_(placed.values.size()) {}

  void choose(PlacedNode& node) {
    // What only moves values has no step of its own in which they could be seen to outgrow half.
    const auto isNotBf16 = [&](ValueId v) { return placed_.values[v].stored != DType::BFloat16; };
    if (node.precision == Precision::Fp16 && onlyMoves(node.op) && hasBf16Steps_ &&
        !allComputed(node, isNotBf16)) {
      node.precision = Precision::Bf16;
    }
    const bool isStatistic = ops::lastOpOf(node.op).is<ops::Reduce>() ||
                             ((node.op.is<ops::Elementwise>() || isViewOp(node.op)) &&
                              allComputed(node, [&](ValueId v) { return statistic_[v]; }));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId output = node.outputs[i];
      PlacedValue& value = placed_.values[output];
      statistic_[output] = isStatistic;
      value.exact = wishes_[output].exact || staysFloat32(placed_, node);
      if (isViewOp(node.op)) {
        value.stored = placed_.values[node.inputs[0]].stored;
      } else if (value.stored == DType::Float32 && hasSixteenBits(node.precision) &&
                 isHalf(node, i)) {
        value.stored = operandTypeOf(node.precision);
        hasBf16Steps_ |= node.precision == Precision::Bf16;
      }
    }
  }

 private:
  template <class Test>
  bool allComputed(const Node& node, Test test) const {
    return std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId input) {
      return input == kNoValue || placed_.info(input).constant || test(input);
    });
  }

  bool isHalf(const PlacedNode& node, size_t index) const {
    const ValueId output = node.outputs[index];
    const Wishes& wish = wishes_[output];
    const OperandRule rule = ruleAt(node.support.outputs, index);
    if (rule.storage == Storage::Compute) return rule.strict || wish.halfNext || !wish.exact;
    if (rule.storage == Storage::Exact || wish.exact) return false;
    if (statistic_[output]) return wish.halfNext;
    const auto isStoredHalf = [&](ValueId v) {
      return placed_.values[v].stored == operandTypeOf(node.precision);
    };
    return wish.half || (node.op.is<ops::Concat>() && allComputed(node, isStoredHalf));
  }

  PlacedGraph& placed_;
  std::vector<Wishes> wishes_;
  std::vector<bool> statistic_;  // a reduction's result, or computed from such alone
  bool hasBf16Steps_ = false;
};

}  // namespace

void chooseStoredTypes(PlacedGraph& placed) {
  for (size_t value = 0; value < placed.values.size(); ++value) {
    placed.values[value].stored = placed.graph.values[value].type;
  }
  for (const GraphPort& input : placed.graph.inputs)
    placed.values[input.value].stored = input.storedType;
  if (!hasSixteenBits(placed.precision)) return;
  Chooser chooser(placed);
  for (PlacedNode& node : placed.nodes) chooser.choose(node);
}

}  // namespace saker
