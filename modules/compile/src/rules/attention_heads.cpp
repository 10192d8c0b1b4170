// Brings the heads of attention into the forms that its FP16 kernels take.
#include <algorithm>
#include <map>
#include <utility>

#include "graph/ops/attention.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "rules/regions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

constexpr int64_t kHeadAlignment = 8;
constexpr int64_t kWidestHead = 128;
constexpr int64_t kMostChannels = 64;

bool isDenseLayer(const Rewrite& at, const Node& node) {
  const auto* product = node.op.as<ops::MatMul>();
  return product != nullptr && product->epilogue.empty() &&
         at.constantOf(node.inputs[ops::kWeights]) && at.rank(node.inputs[ops::kWeights]) == 2 &&
         at.isSettled(node.input(ops::kBias));
}

// Makes values again with zeros after each head, where their last axis holds whole heads.
class Widener {
 public:
  Widener(Rewrite& at, int64_t width)
      : at_(at), width_(width), wider_(roundUp(width, kHeadAlignment)) {}

  void know(ValueId value, ValueId widened) { made_[value].value = widened; }

  // kNoValue unless views lead to it from a dense layer or from a known value.
  ValueId widened(ValueId value) {
    Made& made = made_[value];
    if (made.reads++ == 0 && made.value == kNoValue) made.value = remade(value);
    return made.value;
  }

  // Whether nothing else reads the narrow values, which would then be computed as well.
  bool replacesAll() const {
    return std::ranges::all_of(
        made_, [&](const auto& each) { return each.second.reads == at_.usesOf(each.first); });
  }

  // Along an axis of a constant.
  ValueId withZeros(ValueId constant, int axis) {
    Shape shape = at_.shape(constant);
    Shape heads = shape;
    heads[axis] /= width_;
    heads.insert(heads.begin() + axis + 1, width_);
    shape[axis] = stretched(shape[axis]);
    return at_.reshapeTo(
        appendZeros(at_, at_.reshapeTo(constant, heads), axis + 1, wider_ - width_), shape);
  }

 private:
  struct Made {
    ValueId value = kNoValue;
    int reads = 0;
  };

  int64_t stretched(int64_t size) const { return size / width_ * wider_; }

  ValueId remade(ValueId value) {
    const Node* node = at_.producer(value);
    if (node == nullptr || !at_.isStatic(value) || at_.rank(value) == 0 ||
        at_.shape(value).back() % width_ != 0) {
      return kNoValue;
    }
    if (isDenseLayer(at_, *node)) {
      at_.standFor({node});
      const ValueId bias = node->input(ops::kBias);
      return at_.add(node->op, {node->inputs[ops::kData], withZeros(node->inputs[ops::kWeights], 1),
                                bias == kNoValue ? bias : withZeros(bias, 0)});
    }
    const ValueId source = isViewOp(node->op) ? widened(node->inputs[0]) : kNoValue;
    if (source == kNoValue) return kNoValue;
    at_.standFor({node});
    Shape shape = at_.shape(value);
    shape.back() = stretched(shape.back());
    if (isReshapeOp(node->op)) return at_.reshapeTo(source, shape);
    if (const auto* transpose = node->op.as<ops::Transpose>(); transpose != nullptr) {
      const bool keepsHeads = transpose->permutationFor(rankOf(shape)).back() == rankOf(shape) - 1;
      return keepsHeads ? at_.add(node->op, {source}) : kNoValue;
    }
    return node->op.is<ops::Slice>() && at_.hasSettledParameters(*node) ? sliced(*node, source)
                                                                        : kNoValue;
  }

  ValueId sliced(const Node& slice, ValueId source) {
    std::vector<ops::Slice::Range> ranges = rangesOf(at_, slice);
    ops::Slice::Range& last = ranges.back();
    if (last.start % width_ != 0) return kNoValue;
    last = {stretched(last.start), last.step, stretched(last.size)};
    for (int axis = 0; axis < std::ssize(ranges); ++axis) {
      const auto& [start, step, size] = ranges[axis];
      if (step != 1) return kNoValue;
      if (size != at_.shape(source)[axis]) source = at_.slice(source, axis, start, start + size);
    }
    return source;
  }

  Rewrite& at_;
  int64_t width_;
  int64_t wider_;
  std::map<ValueId, Made> made_;
};

// A root-mean-square norm of each row, with one factor for the whole row.
const Node* rowNormBehind(const Rewrite& at, ValueId value) {
  const Node* node = at.soleProducer<ops::LayerNorm>(value);
  if (node == nullptr || !at.constantOf(node->input(1)) || node->input(2) != kNoValue ||
      node->input(3) != kNoValue || !hasOrdinarySize(at, value) ||
      at.compilation.precisionOf(*node) != Precision::Fp16) {
    return nullptr;
  }
  const auto& norm = node->op.get<ops::LayerNorm>();
  const Shape& scale = at.shape(node->inputs[1]);
  const bool fits = !norm.subtractMean && (scale.empty() || scale.back() == 1) &&
                    normalizeAxis(norm.axis, at.rank(value)) == at.rank(value) - 1;
  return fits ? node : nullptr;
}

// A square layer with no epilogue over the heads of four axes: a dense one over the last of them,
// or a pointwise convolution.
bool mixesHeads(const Rewrite& at, const Node* node) {
  constexpr int64_t kMostHeads = 16;
  const bool isLayer = node != nullptr && (node->op.is<ops::Conv>() || node->op.is<ops::MatMul>());
  if (!isLayer || !ops::epilogueOf(node->op)->empty() || !at.isSettled(node->input(ops::kBias)) ||
      !at.sameShape(node->inputs[ops::kData], node->outputs[0]) || at.rank(node->outputs[0]) != 4 ||
      at.compilation.precisionOf(*node) != Precision::Fp16) {
    return false;
  }
  const HostTensor weights = at.constantOf(node->inputs[ops::kWeights]);
  const auto* conv = node->op.as<ops::Conv>();
  const Shape& shape = at.shape(node->outputs[0]);
  const int64_t heads = conv != nullptr ? shape[1] : shape[3];
  if (!weights || weights.type() != DType::Float32 || heads > kMostHeads) return false;
  if (conv == nullptr) return weights.shape() == Shape{heads, heads};
  return weights.shape() == Shape{heads, heads, 1, 1} &&
         conv->geometry(shape, weights.shape()).strides == Ints{1, 1};
}

}  // namespace

// Kernels load heads in vectors. Zeros in the weights before them make such heads at no step's
// cost.
Values widenHeads(Rewrite& at) {
  if (!at.node.op.is<ops::Attention>() || !runsInHalf(at) || !at.isStatic(at.output())) return {};
  const int64_t width = at.shape(at.output()).back();
  if (width % kHeadAlignment == 0 || width > kWidestHead || at.shape(at.input(0)).back() != width)
    return {};
  Widener widener(at, width);
  Values inputs = at.node.inputs;
  for (size_t i = 0; i < ops::Attention::kMask; ++i) {
    inputs[i] = widener.widened(inputs[i]);
    if (inputs[i] == kNoValue) return {};
  }
  if (!widener.replacesAll()) return {};
  at.standFor({&at.node});
  return {at.slice(at.add(at.node.op, inputs), 3, 0, width)};
}

// The layer after widened heads takes them as they are, with zeros in its weights.
Values readWidenedHeads(Rewrite& at) {
  if (!isDenseLayer(at, at.node) || !runsInHalf(at)) return {};
  const Node* node = at.soleProducer(at.input(0));
  while (node != nullptr && (isReshapeOp(node->op) || node->op.is<ops::Transpose>())) {
    node = at.soleProducer(node->inputs[0]);
  }
  if (node == nullptr || !node->op.is<ops::Slice>() || !at.hasSettledParameters(*node) ||
      at.soleProducer<ops::Attention>(node->inputs[0]) == nullptr ||
      !at.isStatic(node->inputs[0])) {
    return {};
  }
  Shape shape = at.shape(node->outputs[0]);
  const int64_t width = std::exchange(shape.back(), roundUp(shape.back(), kHeadAlignment));
  const auto isFromStart = [](const ops::Slice::Range& r) { return r.start == 0 && r.step == 1; };
  if (shape != at.shape(node->inputs[0]) || !std::ranges::all_of(rangesOf(at, *node), isFromStart))
    return {};
  Widener widener(at, width);
  widener.know(node->outputs[0], node->inputs[0]);
  const ValueId data = widener.widened(at.input(0));
  if (data == kNoValue) return {};
  at.standFor({&at.node});
  return {at.add(at.node.op,
                 {data, widener.withZeros(at.input(ops::kWeights), 0), at.input(ops::kBias)})};
}

// Where a few channels attend to each other, their squares are summed along with the scores.
Values fuseNormsIntoAttention(Rewrite& at) {
  if (!at.node.op.is<ops::Attention>() || !mayFuseRegion(at) || !runsInHalf(at) ||
      at.input(ops::Attention::kMask) != kNoValue ||
      at.input(ops::Attention::kRowTerm) != kNoValue) {
    return {};
  }
  std::vector<Node> body;
  for (const ValueId input : {at.input(0), at.input(1)}) {
    const Node* norm = rowNormBehind(at, input);
    if (norm == nullptr || at.shape(input)[2] > std::min(kMostChannels, at.shape(input)[3] - 1))
      return {};
    body.push_back(*norm);
  }
  body.push_back(at.node);
  if (!fitsWorkspace(at, body)) return {};
  at.standFor({&at.node, body.data(), &body[1]});
  return addRegion(at, ops::Fused::Pattern::NormAttention, body);
}

// The heads' scores are mixed before the softmax, and their weights after it.
Values fuseTalkingHeads(Rewrite& at) {
  constexpr int64_t kMostKeys = 1024;
  const Ints headsLast{0, 2, 3, 1};
  if (!mixesHeads(at, &at.node) || !mayFuseRegion(at) || !hasOrdinarySize(at, at.output()))
    return {};
  const bool inPlanes = at.node.op.is<ops::Conv>();
  // What a dense layer reads, or a softmax after one, is turned first.
  const auto behind = [&](ValueId value, const Ints& permutation) -> const Node* {
    const Node* node = at.soleProducer(value);
    if (inPlanes || node == nullptr) return node;
    const auto* turn = node->op.as<ops::Transpose>();
    const bool turns = turn != nullptr && turn->permutation == permutation;
    return turns ? at.soleProducer(node->inputs[0]) : nullptr;
  };
  const Node* softmax = behind(at.input(0), headsLast);
  const auto* op = softmax != nullptr ? softmax->op.as<ops::Softmax>() : nullptr;
  if (op == nullptr || op->logarithm || normalizeAxis(op->axis, 4) != 3 ||
      at.shape(softmax->outputs[0])[3] > kMostKeys) {
    return {};
  }
  const Node* first = behind(softmax->inputs[0], inversePermutation(headsLast));
  if (!mixesHeads(at, first) || first->op.is<ops::Conv>() != inPlanes) return {};

  at.standFor({softmax, first, &at.node});
  std::vector<Node> body;
  Builder parts(at.graph(), body);
  const auto mixed = [&](const Node& layer, ValueId data) {
    ValueId weights = layer.inputs[ops::kWeights];
    if (inPlanes) {
      const int64_t heads = at.shape(weights)[0];
      weights = at.transpose(at.reshapeTo(weights, {heads, heads}), {1, 0});
    }
    return parts.add(ops::MatMul{}, {data, weights, layer.input(ops::kBias)});
  };
  const ValueId scores = inPlanes ? at.transpose(first->inputs[0], headsLast) : first->inputs[0];
  mixed(at.node, parts.add(ops::Softmax{2}, {mixed(*first, scores)}));
  if (!fitsWorkspace(at, body)) return {};
  const ValueId result = addRegion(at, ops::Fused::Pattern::TalkingHeads, body)[0];
  return {inPlanes ? at.transpose(result, inversePermutation(headsLast)) : result};
}

}  // namespace saker::rules
