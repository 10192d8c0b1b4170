// Joins reductions with each other and with what they sum.
#include <algorithm>

#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/sampling.hpp"
#include "rules/regions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

using Kind = ops::Reduce::Kind;

// A thread takes a whole row of a softmax.
constexpr int64_t kLongestSoftmax = 64;
constexpr size_t kMostSampledMaps = 4;

bool adds(Kind kind) { return kind == Kind::Sum || kind == Kind::Mean; }

Ints axesOf(const Rewrite& at, const Node& reduce) {
  const std::vector<bool> reduced =
      ops::Reduce::reducedAxes(at.rank(reduce.inputs[0]), at.constantOf(reduce.input(1)));
  Ints axes = identityPermutation(static_cast<int>(reduced.size()));
  std::erase_if(axes, [&](int64_t axis) { return !reduced[axis]; });
  return axes;
}

bool sumsForRegion(const Rewrite& at) {
  const auto* reduce = at.node.op.as<ops::Reduce>();
  return reduce != nullptr && adds(reduce->kind) && mayFuseRegion(at) &&
         at.hasSettledParameters(at.node) && at.type(at.output()) == DType::Float32 &&
         hasOrdinarySize(at, at.input(0));
}

// The node that writes the value for its one reader, in the visited node's precision.
template <class T>
const Node* partBehind(const Rewrite& at, ValueId value) {
  const Node* node = at.soleProducer<T>(value);
  const bool fits =
      node != nullptr && at.compilation.precisionOf(*node) == at.compilation.precisionOf(at.node);
  return fits ? node : nullptr;
}

// A product of two operands, or the square of one.
const Node* productBehind(const Rewrite& at, ValueId value) {
  const Node* node = partBehind<ops::Elementwise>(at, value);
  if (node == nullptr) return nullptr;
  const std::vector<Instruction>& code = node->op.get<ops::Elementwise>().program.code;
  const bool multiplies =
      code.back().function == Function::Mul && code.size() == node->inputs.size() + 1 &&
      std::ranges::count(code, Function::Input, &Instruction::function) + 1 == std::ssize(code);
  return multiplies ? node : nullptr;
}

const Node* shortSoftmaxBehind(const Rewrite& at, ValueId value, int64_t axis) {
  const Node* node = partBehind<ops::Softmax>(at, value);
  if (node == nullptr || !at.isStatic(value)) return nullptr;
  const auto& softmax = node->op.get<ops::Softmax>();
  const bool fits = !softmax.logarithm && normalizeAxis(softmax.axis, at.rank(value)) == axis &&
                    at.shape(value)[axis] <= kLongestSoftmax;
  return fits ? node : nullptr;
}

ValueId beforeSoleReshapes(const Rewrite& at, ValueId value) {
  const Node* node = at.soleProducer(value);
  return node != nullptr && isReshapeOp(node->op) ? beforeSoleReshapes(at, node->inputs[0]) : value;
}

// The nodes whose samples, [N,C,queries,points] each, lie side by side along the value's last axis.
std::vector<const Node*> samplersBehind(const Rewrite& at, ValueId value) {
  Shape each = at.shape(value);
  Values parts{beforeSoleReshapes(at, value)};
  if (const Node* concat = at.soleProducer<ops::Concat>(parts[0]); concat != nullptr) {
    const Shape& whole = at.shape(parts[0]);
    const int axis = normalizeAxis(concat->op.get<ops::Concat>().axis, rankOf(whole));
    if (elementCount(whole, axis, rankOf(whole)) != each.back()) return {};
    parts = concat->inputs;
  }
  if (parts.size() > kMostSampledMaps || each.back() % std::ssize(parts) != 0) return {};
  each.back() /= std::ssize(parts);
  std::vector<const Node*> samplers;
  for (const ValueId part : parts) {
    const Node* node = partBehind<ops::GridSample>(at, beforeSoleReshapes(at, part));
    if (node == nullptr || at.shape(node->outputs[0]) != each ||
        !hasOrdinarySize(at, node->inputs[0]) ||
        node->op.get<ops::GridSample>().mode != ops::GridSample::Mode::Linear) {
      return {};
    }
    samplers.push_back(node);
  }
  return samplers;
}

// A node for a region's body, which the graph does not get.
Node partOf(Rewrite& at, const Op& op, Values inputs) {
  std::vector<Node> nodes;
  Builder(at.graph(), nodes).add(op, std::move(inputs));
  return nodes.back();
}

// The parts of a concat along `axis` that has one for each index. None for other values.
Values stackedParts(const Rewrite& at, ValueId value, int rank, int64_t axis) {
  const Node* concat = at.producer<ops::Concat>(value);
  const auto isUnit = [&](ValueId part) { return at.isStatic(part) && at.shape(part)[axis] == 1; };
  const bool stacks = concat != nullptr && at.rank(value) == rank &&
                      normalizeAxis(concat->op.get<ops::Concat>().axis, rank) == axis &&
                      std::ranges::all_of(concat->inputs, isUnit);
  return stacks ? concat->inputs : Values{};
}

// What a value that is broadcast to `rank` axes has at one index of `axis`, without that axis.
ValueId pieceOf(Rewrite& at, ValueId value, int rank, int64_t axis, int64_t index) {
  Shape shape = at.shape(value);
  const int64_t missing = rank - rankOf(shape);
  shape.insert(shape.begin(), missing, 1);
  if (shape[axis] > 1) {
    const Values parts = stackedParts(at, value, rank, axis);
    value = parts.empty() ? at.slice(value, axis - missing, index, index + 1) : parts[index];
  }
  shape.erase(shape.begin() + axis);
  return at.reshapeTo(value, shape);
}

}  // namespace

// Branches that are stacked only to be added up, perhaps with weights, stay where they are.
Values sumStackByParts(Rewrite& at) {
  constexpr int64_t kMostParts = 4;
  const auto* reduce = at.node.op.as<ops::Reduce>();
  if (reduce == nullptr || !adds(reduce->kind) || !at.hasSettledParameters(at.node) ||
      at.type(at.output()) != DType::Float32 || !at.isStatic(at.input(0))) {
    return {};
  }
  const Ints axes = axesOf(at, at.node);
  const int rank = at.rank(at.input(0));
  const int64_t terms = axes.size() == 1 ? at.shape(at.input(0))[axes[0]] : 0;
  Values factors = operandsOf(at, at.input(0), Function::Mul);
  if (factors.empty() || at.usesOf(at.input(0)) > 1) factors = {at.input(0)};
  const auto isStack = [&](ValueId each) { return !stackedParts(at, each, rank, axes[0]).empty(); };
  const auto isStatic = [&](ValueId each) { return at.isStatic(each); };
  if (terms < 2 || terms > kMostParts || !std::ranges::all_of(factors, isStatic) ||
      std::ranges::none_of(factors, isStack)) {
    return {};
  }

  if (factors.size() > 1) at.standFor({at.producer(at.input(0)), &at.node});
  ValueId sum = kNoValue;
  for (int64_t i = 0; i < terms; ++i) {
    Values pieces;
    for (const ValueId factor : factors) pieces.push_back(pieceOf(at, factor, rank, axes[0], i));
    const ValueId term = pieces.size() > 1 ? at.apply(Function::Mul, pieces) : pieces[0];
    sum = i == 0 ? term : at.apply(Function::Add, {sum, term});
  }
  if (reduce->kind == Kind::Mean)
    sum = at.apply(Function::Div, {sum, at.scalar(DType::Float32, static_cast<double>(terms))});
  return {at.reshapeTo(sum, at.shape(at.output()))};
}

Values mergeReductions(Rewrite& at) {
  const auto* outer = at.node.op.as<ops::Reduce>();
  const Node* earlier = outer != nullptr ? at.soleProducer<ops::Reduce>(at.input(0)) : nullptr;
  if (earlier == nullptr || !at.hasSettledParameters(at.node) ||
      !at.hasSettledParameters(*earlier) || at.type(at.output()) != DType::Float32 ||
      !at.isStatic(earlier->inputs[0]) || elementCount(at.shape(earlier->inputs[0])) == 0) {
    return {};
  }
  const auto& inner = earlier->op.get<ops::Reduce>();
  if (!adds(inner.kind) || !adds(outer->kind)) return {};
  const Shape shape = at.shape(earlier->inputs[0]);
  const Ints first = axesOf(at, *earlier);
  const auto isFirst = [&](int64_t axis) { return std::ranges::count(first, axis) > 0; };
  Ints left = identityPermutation(rankOf(shape));
  if (!inner.keepDims) std::erase_if(left, isFirst);
  Ints second = axesOf(at, at.node);
  for (int64_t& axis : second) axis = left[axis];
  std::erase_if(second, isFirst);
  Ints axes = first;
  axes.insert(axes.end(), second.begin(), second.end());
  if (axes.empty()) return {};
  at.standFor({earlier, &at.node});
  const Kind kind = inner.kind == outer->kind ? inner.kind : Kind::Mean;
  ValueId result = at.add(ops::Reduce{kind}, {earlier->inputs[0], at.ints(axes)});
  result = at.reshapeTo(result, at.shape(at.output()));
  if (inner.kind == outer->kind) return {result};
  double terms = 1;
  for (const int64_t axis : inner.kind == Kind::Sum ? first : second) {
    terms *= static_cast<double>(shape[axis]);
  }
  return {at.apply(Function::Mul, {result, at.scalar(DType::Float32, terms)})};
}

// A pointwise layer of one output is a weighted sum, which can join the softmax before it.
Values expectationAsSum(Rewrite& at) {
  const auto* conv = at.node.op.as<ops::Conv>();
  if (conv == nullptr || !mayFuseRegion(at) || at.node.inputs.size() > ops::kBias + 1 ||
      at.input(ops::kBias) != kNoValue || !conv->epilogue.empty() ||
      shortSoftmaxBehind(at, at.input(0), 1) == nullptr || !at.isStatic(at.input(ops::kWeights))) {
    return {};
  }
  Shape summed = at.shape(at.input(0));
  const Shape& weights = at.shape(at.input(ops::kWeights));
  const WindowGeometry window = conv->geometry(summed, weights);
  const auto isOne = [](int64_t stride) { return stride == 1; };
  if (weights[0] != 1 || elementCount(weights) != summed[1] || window.input != window.output ||
      !std::ranges::all_of(window.strides, isOne)) {
    return {};
  }
  const ValueId products = at.apply(Function::Mul, {at.input(0), at.input(ops::kWeights)});
  return {at.add(ops::Reduce{Kind::Sum}, {products, at.ints({1})})};
}

// The mean of a distribution, as detectors give the sides of a box.
Values fuseExpectation(Rewrite& at) {
  const Node* product = sumsForRegion(at) ? productBehind(at, at.input(0)) : nullptr;
  if (product == nullptr || at.node.op.get<ops::Reduce>().kind != Kind::Sum) return {};
  const Ints axes = axesOf(at, at.node);
  if (axes.size() != 1 || product->inputs.size() != 2) return {};
  for (const ValueId factor : product->inputs) {
    const Node* softmax =
        at.sameShape(factor, at.input(0)) ? shortSoftmaxBehind(at, factor, axes[0]) : nullptr;
    if (softmax == nullptr) continue;
    const std::vector<Node> body{*softmax, *product, at.node};
    if (!fitsWorkspace(at, body)) return {};
    at.standFor({softmax, product, &at.node});
    return addRegion(at, ops::Fused::Pattern::Expectation, body);
  }
  return {};
}

// Deformable attention: a weighted sum of samples from a few maps.
Values fuseSumOfSamples(Rewrite& at) {
  constexpr int kRank = 4;
  const Node* product = sumsForRegion(at) ? productBehind(at, at.input(0)) : nullptr;
  if (product == nullptr || product->inputs.size() != 2 || at.rank(at.input(0)) != kRank ||
      at.node.op.get<ops::Reduce>().kind != Kind::Sum || axesOf(at, at.node) != Ints{kRank - 1}) {
    return {};
  }
  const Shape shape = at.shape(at.input(0));
  const size_t side = at.shape(product->inputs[0]) == shape ? 0 : 1;
  const ValueId weights = product->inputs[1 - side];
  if (at.shape(weights) != Shape{shape[0], 1, shape[2], shape[3]}) return {};
  std::vector<const Node*> nodes = samplersBehind(at, product->inputs[side]);
  if (nodes.empty()) return {};

  const int64_t points = shape.back() / std::ssize(nodes);
  std::vector<Node> body;
  Values factors;
  ScalarProgram program;
  const auto append = [&](Function function, int first, int second = 0) {
    program.code.push_back({function, DType::Float32, {first, second}});
    return static_cast<int>(program.code.size()) - 1;
  };
  int sum = -1;
  for (const Node* sampler : nodes) {
    const int64_t start = std::ssize(body) * points;
    const int sample = append(Function::Input, static_cast<int>(factors.size()));
    const int weight = append(Function::Input, static_cast<int>(factors.size()) + 1);
    const int term = append(Function::Mul, sample, weight);
    sum = sum < 0 ? term : append(Function::Add, sum, term);
    factors.insert(factors.end(),
                   {sampler->outputs[0], at.slice(weights, kRank - 1, start, start + points)});
    body.push_back(*sampler);
  }
  body.push_back(partOf(at, ops::Elementwise{program}, factors));
  body.push_back(partOf(at, at.node.op, {body.back().outputs[0], at.ints({kRank - 1})}));
  if (!fitsWorkspace(at, body)) return {};
  nodes.insert(nodes.end(), {product, &at.node});
  at.standFor(nodes);
  return addRegion(at, ops::Fused::Pattern::SumOfSamples, body);
}

// As in a norm or a weighted sum. The products would be stored as float32.
Values fuseSumOfProducts(Rewrite& at) {
  if (!sumsForRegion(at)) return {};
  const Node* turn = at.soleProducer<ops::Transpose>(at.input(0));
  const Node* product = productBehind(at, turn != nullptr ? turn->inputs[0] : at.input(0));
  if (product == nullptr) return {};
  std::vector<Node> body{*product, at.node};
  for (ValueId& factor : body[0].inputs) {
    if (turn == nullptr) break;
    if (at.rank(factor) != at.rank(at.input(0))) return {};
    factor = at.add(turn->op, {factor});
  }
  body[0].outputs = {at.input(0)};
  if (!fitsWorkspace(at, body)) return {};
  at.standFor({&at.node, product});
  return addRegion(at, ops::Fused::Pattern::SumOfProducts, body);
}

}  // namespace saker::rules
