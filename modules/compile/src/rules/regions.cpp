// Makes fused regions. The tuner also times a body step by step, which is how it runs where its
// kernel does not suit the card.
#include "rules/regions.hpp"

#include <algorithm>

#include "graph/ops/reduction.hpp"
#include "rules/rules.hpp"

namespace saker::rules {

// A short segment may yet move to the CPU, which has only a reference for regions.
bool mayFuseRegion(const Rewrite& at) {
  return at.compilation.gpu != nullptr && !at.compilation.isForcedToCpu(at.node) &&
         at.compilation.options.minSegmentSize <= 1;
}

bool mayJoinLayers(const Rewrite& at) { return mayFuseRegion(at) && at.compilation.joinsLayers; }

bool hasOrdinarySize(const Rewrite& at, ValueId value) {
  constexpr int64_t kMostElements = INT32_MAX / 4;
  constexpr int kMostAxes = 8;
  const int64_t count = at.isStatic(value) ? elementCount(at.shape(value)) : 0;
  return count > 0 && count <= kMostElements && at.rank(value) <= kMostAxes;
}

bool fitsWorkspace(const Rewrite& at, const std::vector<Node>& body) {
  const bool inHalf =
      hasSixteenBits(at.compilation.precisionOf(at.node)) && !body.back().op.is<ops::Reduce>();
  size_t bytes = 0;
  for (size_t i = 0; i + 1 < body.size(); ++i) {
    const auto count = static_cast<size_t>(elementCount(at.shape(body[i].outputs[0])));
    bytes += count * sizeOf(inHalf ? DType::Float16 : DType::Float32) + kBufferAlignment;
  }
  return bytes <= at.compilation.options.workspaceLimit;
}

bool normalizesRows(const Rewrite& at, const Node* norm) {
  if (norm == nullptr || !norm->op.is<ops::LayerNorm>() || norm->outputs.size() != 1 ||
      norm->input(3) != kNoValue || !hasOrdinarySize(at, norm->inputs[0])) {
    return false;
  }
  const int rank = at.rank(norm->inputs[0]);
  const auto isRow = [&](ValueId each) {
    return each == kNoValue ||
           (at.constantOf(each) && at.shape(each) == Shape{at.shape(norm->inputs[0]).back()});
  };
  return normalizeAxis(norm->op.get<ops::LayerNorm>().axis, rank) == rank - 1 &&
         isRow(norm->input(1)) && isRow(norm->input(2)) &&
         at.compilation.precisionOf(*norm) == at.compilation.precisionOf(at.node);
}

Values addRegion(Rewrite& at, ops::Fused::Pattern pattern, const std::vector<Node>& body,
                 bool showsMiddle) {
  Values results;
  for (const Node& node : body) results.push_back(node.outputs[0]);
  Values inputs;
  for (const Node& node : body) {
    for (const ValueId input : node.inputs) {
      const bool isNew =
          std::ranges::count(inputs, input) + std::ranges::count(results, input) == 0;
      if (input != kNoValue && isNew) inputs.push_back(input);
    }
  }
  Values values = inputs;
  values.insert(values.end(), results.begin(), results.end());
  ops::Fused region{pattern, {}, showsMiddle};
  for (const Node& node : body) {
    Ints numbers;
    for (const ValueId input : node.inputs) {
      numbers.push_back(input == kNoValue ? -1 : std::ranges::find(values, input) - values.begin());
    }
    region.body.push_back({node.op, std::move(numbers)});
  }
  return at.addMany(region, inputs, body.back().outputs.size() + (showsMiddle ? 1 : 0));
}

}  // namespace saker::rules
