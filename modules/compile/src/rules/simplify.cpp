// Rules that remove what does nothing, and bring views and branches to one form.
#include <algorithm>

#include "graph/ops/control.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

bool allZero(const Ints& values) {
  return std::all_of(values.begin(), values.end(), [](int64_t value) { return value == 0; });
}

bool changesNothing(const Rewrite& at) {
  const Op& op = at.node.op;
  if (const auto* transpose = op.as<ops::Transpose>(); transpose && at.hasRank(at.input(0))) {
    const int rank = at.rank(at.input(0));
    return transpose->permutationFor(rank) == identityPermutation(rank);
  }
  if (at.node.inputs.empty() || at.input(0) == kNoValue) return false;
  if (!at.sameShape(at.input(0), at.output())) return false;
  if (isReshapeOp(op) || op.is<ops::Expand>()) return true;
  if (!at.hasSettledParameters(at.node)) return false;
  if (op.is<ops::Slice>()) {
    const auto ranges = rangesOf(at, at.node);
    return std::all_of(ranges.begin(), ranges.end(), [](const auto& r) { return r.start == 0; });
  }
  if (const auto* resize = op.as<ops::Resize>()) {
    return resize
        ->taps(at.shape(at.input(0)), at.constantOf(at.input(1)), at.constantOf(at.input(2)),
               at.constantOf(at.input(3)))
        .empty();
  }
  return op.is<ops::Pad>() && allZero(at.constantOf(at.input(1)).toInts());
}

// A run of indices along one axis of a tensor, with all of its other axes.
struct Stretch {
  ValueId source;
  int64_t start;
  int64_t end;
};

Stretch stretchOf(const Rewrite& at, ValueId part, int axis) {
  const Stretch whole{part, 0, at.shape(part)[axis]};
  const Node* slice = at.producer<ops::Slice>(part);
  if (slice == nullptr || !at.isStatic(slice->inputs[0]) || !at.hasSettledParameters(*slice)) {
    return whole;
  }
  const auto ranges = rangesOf(at, *slice);
  for (int other = 0; other < std::ssize(ranges); ++other) {
    const bool isWhole = ranges[other].size == at.shape(slice->inputs[0])[other];
    if (ranges[other].step != 1 || (other != axis && !isWhole)) return whole;
  }
  return {slice->inputs[0], ranges[axis].start, ranges[axis].start + ranges[axis].size};
}

// Neighbouring slices of one tensor become one part, which its producer can then write in place.
Values joinNeighbouringSlices(Rewrite& at, const Values& parts, int axis) {
  Values joined;
  for (size_t first = 0; first < parts.size();) {
    Stretch run = stretchOf(at, parts[first], axis);
    size_t next = first + 1;
    for (; next < parts.size(); ++next) {
      const Stretch following = stretchOf(at, parts[next], axis);
      if (following.source != run.source || following.start != run.end) break;
      run.end = following.end;
    }
    joined.push_back(next == first + 1 ? parts[first]
                                       : at.slice(run.source, axis, run.start, run.end));
    first = next;
  }
  return joined;
}

}  // namespace

Values dropNoOp(Rewrite& at) { return changesNothing(at) ? Values{at.input(0)} : Values{}; }

Values splitIntoSlices(Rewrite& at) {
  const auto* split = at.node.op.as<ops::Split>();
  if (split == nullptr || !at.hasRank(at.output())) return {};
  const int axis = normalizeAxis(split->axis, at.rank(at.output()));
  Values slices;
  int64_t start = 0;
  for (const ValueId part : at.node.outputs) {
    const int64_t size = at.shape(part)[axis];
    if (size == kUnknown) return {};
    slices.push_back(at.slice(at.input(0), axis, start, start + size));
    start += size;
  }
  return slices;
}

// Evenly spaced constant indices pick a view, whatever shape they are in.
Values gatherAsSlice(Rewrite& at) {
  const auto* gather = at.node.op.as<ops::Gather>();
  const HostTensor given = gather != nullptr ? at.constantOf(at.input(1)) : HostTensor();
  if (!given || given.count() == 0 || !at.hasRank(at.input(0))) return {};
  if (given.rank() > 1 && !at.isStatic(at.output())) return {};
  const int axis = normalizeAxis(gather->axis, at.rank(at.input(0)));
  const int64_t size = at.shape(at.input(0))[axis];
  if (size == kUnknown) return {};
  Ints indices = given.toInts();
  for (int64_t& index : indices) index += index < 0 ? size : 0;
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto breaksStep = [&](int64_t before, int64_t after) { return after - before != step; };
  if (step <= 0 ||
      std::adjacent_find(indices.begin(), indices.end(), breaksStep) != indices.end()) {
    return {};
  }
  const ValueId picked = at.slice(at.input(0), axis, indices.front(), indices.back() + 1, step);
  if (given.rank() > 1) return {at.reshapeTo(picked, at.shape(at.output()))};
  return {given.rank() == 0 ? at.add(ops::Squeeze{}, {picked, at.ints({axis})}) : picked};
}

Values mergeReshapes(Rewrite& at) {
  if (!isReshapeOp(at.node.op) || !at.isStatic(at.output())) return {};
  const Node* earlier = at.producer(at.input(0));
  if (earlier == nullptr || !isReshapeOp(earlier->op)) return {};
  return {at.reshapeTo(earlier->inputs[0], at.shape(at.output()))};
}

// Optimisers flatten the rows for a Gemm and restore them after it, which hides its neighbours.
Values dropReshapesAroundProduct(Rewrite& at) {
  const Node* product =
      isReshapeOp(at.node.op) ? at.soleProducer<ops::MatMul>(at.input(0)) : nullptr;
  if (product == nullptr || !product->op.get<ops::MatMul>().epilogue.empty()) return {};
  const HostTensor weights = at.constantOf(product->inputs[ops::kWeights]);
  Values inputs = product->inputs;
  inputs[ops::kData] = beforeReshapes(at, inputs[ops::kData]);
  if (!weights || weights.rank() != 2 || !at.isStatic(at.output())) return {};
  Shape rows = at.shape(at.output());
  if (rows.empty() || rows.back() != weights.shape()[1]) return {};
  rows.back() = weights.shape()[0];
  if (at.info(inputs[ops::kData]).shape != rows) return {};
  at.standFor({product, &at.node});
  return {at.add(product->op, inputs)};
}

Values simplifyConcat(Rewrite& at) {
  const auto* concat = at.node.op.as<ops::Concat>();
  if (concat == nullptr) return {};
  if (at.node.inputs.size() == 1) return at.node.inputs;
  if (!at.hasRank(at.output())) return {};
  const int axis = normalizeAxis(concat->axis, at.rank(at.output()));
  Values parts = at.node.inputs;
  std::erase_if(parts, [&](ValueId part) { return at.shape(part)[axis] == 0; });
  if (std::all_of(parts.begin(), parts.end(), [&](ValueId part) { return at.isStatic(part); })) {
    parts = joinNeighbouringSlices(at, parts, axis);
  }
  if (parts.empty() || parts.size() == at.node.inputs.size()) return {};
  return {at.concat(parts, axis)};
}

Values inlineDecidedIf(Rewrite& at) {
  const auto* choice = at.node.op.as<ops::If>();
  if (choice == nullptr || !at.constantOf(at.input(0))) return {};
  const bool holds = at.constantOf(at.input(0)).toScalar() != 0;
  const Graph& branch = holds ? *choice->thenBranch : *choice->elseBranch;

  Values outer(branch.values.size(), kNoValue);
  for (size_t i = 0; i < branch.inputs.size(); ++i) outer[branch.inputs[i].value] = at.input(i + 1);
  const auto lift = [&](ValueId inner) {
    if (inner == kNoValue) return kNoValue;
    if (outer[inner] == kNoValue) outer[inner] = at.constant(branch.info(inner).constant);
    return outer[inner];
  };
  for (const Node& node : branch.nodes) {
    Values inputs(node.inputs.size());
    std::transform(node.inputs.begin(), node.inputs.end(), inputs.begin(), lift);
    at.standFor({&node, &at.node});
    const Values outputs = at.addMany(node.op, inputs, node.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) outer[node.outputs[i]] = outputs[i];
  }
  Values results;
  for (size_t i = 0; i < at.node.outputs.size(); ++i) {
    results.push_back(lift(branch.outputs[i].value));
  }
  return results;
}

}  // namespace saker::rules
