// A reshape of a transpose that merges axes is a copy. These rules make such copies fewer and
// smaller.
#include <algorithm>

#include "graph/ops/linear.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// How a transpose sees a dense input.
Layout layoutAfter(const Rewrite& at, const Node& transpose) {
  const Shape& source = at.shape(transpose.inputs[0]);
  return Layout::dense(DType::Float32, source)
      .transposed(transpose.op.get<ops::Transpose>().permutationFor(rankOf(source)));
}

// The transpose that only this node reads, if the node is a reshape that has to copy it.
const Node* copiedTransposeOf(const Rewrite& at, const Node* reshape) {
  if (reshape == nullptr || !isReshapeOp(reshape->op) || !at.isStatic(reshape->outputs[0]))
    return nullptr;
  const Node* transpose = at.soleProducer<ops::Transpose>(reshape->inputs[0]);
  const bool copies = transpose != nullptr && at.isStatic(transpose->inputs[0]) &&
                      elementCount(at.shape(reshape->outputs[0])) > 0 &&
                      !layoutAfter(at, *transpose).reshaped(at.shape(reshape->outputs[0]));
  return copies ? transpose : nullptr;
}

struct AxisPart {
  int64_t size;
  int64_t stride;
};

// For each axis of `shape`, the parts of the layout's axes that it is made of. None if an axis of
// one ends within an axis of the other that it does not divide.
std::vector<std::vector<AxisPart>> axisPartsOf(Layout layout, const Shape& shape) {
  std::vector<std::vector<AxisPart>> parts;
  int next = 0;
  for (int64_t left : shape) {
    std::vector<AxisPart>& own = parts.emplace_back();
    while (left > 1) {
      while (layout.shape[next] == 1) ++next;
      int64_t& size = layout.shape[next];
      const int64_t taken = std::min(left, size);
      if (left % taken != 0 || size % taken != 0) return {};
      left /= taken;
      size /= taken;
      own.push_back({taken, layout.strides[next] * size});
    }
  }
  return parts;
}

}  // namespace

// Two transposes with a reshape between them are one, of finer axes.
Values mergeShuffles(Rewrite& at) {
  constexpr size_t kMostAxes = 8;
  const auto* later = at.node.op.as<ops::Transpose>();
  const Node* reshape = later != nullptr ? at.soleProducer(at.input(0)) : nullptr;
  const Node* earlier = copiedTransposeOf(at, reshape);
  if (earlier == nullptr) return {};
  const auto parts = axisPartsOf(layoutAfter(at, *earlier), at.shape(at.input(0)));
  if (parts.empty()) return {};
  std::vector<AxisPart> axes;
  for (const int64_t axis : later->permutationFor(static_cast<int>(parts.size()))) {
    axes.insert(axes.end(), parts[axis].begin(), parts[axis].end());
  }
  if (axes.size() > kMostAxes) return {};
  Ints order = identityPermutation(static_cast<int>(axes.size()));
  std::ranges::sort(order, std::greater(), [&](int64_t axis) { return axes[axis].stride; });
  Shape fine;
  for (const int64_t axis : order) fine.push_back(axes[axis].size);
  at.standFor({earlier, reshape, &at.node});
  const ValueId moved =
      at.transpose(at.reshapeTo(earlier->inputs[0], fine), inversePermutation(order));
  return {at.reshapeTo(moved, at.shape(at.output()))};
}

// Rows are shuffled before a layer that widens them, where a norm may do it in passing.
Values shuffleBeforeWidening(Rewrite& at) {
  const Node* transpose = copiedTransposeOf(at, &at.node);
  const Node* product =
      transpose != nullptr ? at.soleProducer<ops::MatMul>(transpose->inputs[0]) : nullptr;
  if (product == nullptr || product->inputs.size() > ops::kBias + 1 ||
      !at.isStatic(product->inputs[ops::kData]) || !at.constantOf(product->inputs[ops::kWeights])) {
    return {};
  }
  const Shape weights = at.shape(product->inputs[ops::kWeights]);
  const int rank = at.rank(at.input(0));
  // With one axis of rows besides the images, the product itself can write them in any order.
  if (rank <= 3 || weights.size() != 2 || weights[0] == 0 || weights[1] <= weights[0] ||
      transpose->op.get<ops::Transpose>().permutationFor(rank).back() != rank - 1) {
    return {};
  }
  const int64_t rows = elementCount(at.shape(at.output())) / weights[1];
  Values inputs = product->inputs;
  inputs[ops::kData] =
      at.reshapeTo(at.add(transpose->op, {inputs[ops::kData]}), {rows, weights[0]});
  at.standFor({product});
  return {at.reshapeTo(at.add(product->op, inputs), at.shape(at.output()))};
}

}  // namespace saker::rules
