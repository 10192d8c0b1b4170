// Lowers convolutions and products to oneDNN or Winograd's algorithm, and their epilogues to
// post-ops or the interpreter.
#include "graph/ops/linear.hpp"

#include <algorithm>

#include "primitives/epilogue.hpp"
#include "primitives/factories.hpp"
#include "primitives/onednn.hpp"
#include "winograd/convolution.hpp"

namespace saker::cpu {
namespace {

using onednn::Problem;
using ops::kBias;
using ops::kData;
using ops::kWeights;

using Solver = PrimitivePtr (*)(const Problem& problem, WeightStore& weights);

Layout denseFloats(const Shape& shape) { return Layout::dense(DType::Float32, shape); }

bool isSameStorage(const Layout& found, const Layout& wanted) {
  return found.type == wanted.type && found.shape == wanted.shape && found.samePlaces(wanted);
}

std::optional<SimpleEpilogue> asPostOps(const ScalarProgram& program, const Staging& staging,
                                        const Layout& result) {
  const std::optional<SimpleEpilogue> simple = asSimpleEpilogue(program);
  if (!simple || (simple->activation && !onednn::hasActivation(simple->activation->function))) {
    return {};
  }
  for (const std::optional<int>& added : {simple->addBefore, simple->addAfter}) {
    if (added && !isSameStorage(staging.inputs()[ops::epilogueOperand(*added)], result)) return {};
  }
  return simple;
}

// `result` is problem.result in the shape of the step's output.
PrimitivePtr lower(const Step& step, Staging staging, Problem problem, const Layout& result,
                   WeightStore& weights, Solver solve) {
  problem.constantWeights = step.constant(kWeights);
  if (step.has(kBias)) staging.wantInput(kBias, denseFloats(step.inputs[kBias].layout.shape));
  const ScalarProgram& program = *ops::epilogueOf(step.op);
  if (const std::optional<SimpleEpilogue> postOps = asPostOps(program, staging, result)) {
    problem.epilogue = *postOps;
    if (PrimitivePtr fused = solve(problem, weights)) {
      staging.wantOutput(0, result);
      return std::move(staging).wrap(std::move(fused));
    }
  }
  problem.epilogue = {};
  PrimitivePtr bare = program.empty() ? nullptr : solve(problem, weights);
  if (!bare) return nullptr;
  std::vector<Layout> operands{result};
  std::vector<size_t> inputs;
  for (size_t i = ops::epilogueOperand(1); i < step.inputs.size(); ++i) {
    operands.push_back(staging.inputs()[i]);
    inputs.push_back(i);
  }
  ElementLoop epilogue(program, operands, staging.outputs()[0]);
  return std::move(staging).wrap(
      withInterpretedEpilogue(std::move(bare), result, std::move(epilogue), std::move(inputs)));
}

bool suitsOneDnn(const Step& step) {
  const Layout& data = step.inputs[kData].layout;
  return computedAs(data.type) == DType::Float32 && data.count() > 0;
}

// Dense, or with its matrices transposed if that is how the operand lies.
Layout packedMatrices(const Shape& shape, bool transposed) {
  Ints order = identityPermutation(rankOf(shape));
  if (transposed) std::swap(order[order.size() - 2], order.back());
  return Layout::packed(DType::Float32, shape, order);
}

bool holdsTransposedMatrices(const Layout& layout) {
  const int rank = layout.rank();
  return rank >= 2 && layout.shape[rank - 2] > 1 && layout.shape[rank - 1] > 1 &&
         layout.strides[rank - 2] == 1;
}

Shape withRank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

PrimitivePtr lowerConvolution(const Step& step, WeightStore& weights, Solver solve) {
  if (!suitsOneDnn(step)) return nullptr;
  const Shape& data = step.inputs[kData].layout.shape;
  const Shape& filters = step.inputs[kWeights].layout.shape;
  const Shape& output = step.outputs[0].layout.shape;
  Problem problem;
  if (const auto* op = step.op.as<ops::Conv>()) {
    problem.kind = Problem::Kind::Convolution;
    problem.window = op->geometry(data, filters);
    problem.weights = onednn::groupedWeights(denseFloats(filters), op->groups, false);
  } else {
    const auto& transposed = step.op.get<ops::ConvTranspose>();
    problem.kind = Problem::Kind::TransposedConvolution;
    problem.window = transposed.geometry(data, filters);
    problem.weights = onednn::groupedWeights(denseFloats(filters), transposed.groups, true);
  }
  problem.data = Layout::channelsLast(DType::Float32, data);
  problem.result = Layout::channelsLast(DType::Float32, output);
  if (step.has(kBias)) problem.bias = denseFloats({output[1]});

  Staging staging(step);
  staging.wantInput(kData, problem.data);
  if (!step.constant(kWeights)) staging.wantInput(kWeights, denseFloats(filters));
  return lower(step, std::move(staging), problem, problem.result, weights, solve);
}

}  // namespace

PrimitivePtr makeWinogradConvolution(const Step& step, WeightStore& weights) {
  if (step.op.as<ops::Conv>() == nullptr) return nullptr;
  return lowerConvolution(step, weights, winograd::makePrimitive);
}

PrimitivePtr makeConvolution(const Step& step, WeightStore& weights) {
  return lowerConvolution(step, weights, onednn::makePrimitive);
}

PrimitivePtr makeMatMul(const Step& step, WeightStore& weights) {
  if (!suitsOneDnn(step)) return nullptr;
  Staging staging(step);
  Shape left = step.inputs[kData].layout.shape;
  Shape right = step.inputs[kWeights].layout.shape;
  const bool transposed =
      holdsTransposedMatrices(staging.inputs()[kWeights]) && !step.constant(kWeights);
  staging.wantInput(kData, denseFloats(left));
  if (!step.constant(kWeights)) staging.wantInput(kWeights, packedMatrices(right, transposed));

  if (right.size() == 1) right.push_back(1);
  const int64_t depth = left.back();
  const int64_t columns = right.back();
  if (elementCount(right) == depth * columns) {  // one matrix for the whole batch
    left = {elementCount(left) / depth, depth};
    right = {depth, columns};
  }
  const size_t rank = std::max(left.size(), right.size());
  left = withRank(left, rank);
  right = withRank(right, rank);
  Shape product = broadcastShapes({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  product.insert(product.end(), {left[rank - 2], columns});

  Problem problem{.kind = Problem::Kind::Product,
                  .data = denseFloats(left),
                  .weights = packedMatrices(right, transposed),
                  .result = denseFloats(product)};
  if (step.has(kBias)) problem.bias = denseFloats(withRank({columns}, rank));
  return lower(step, std::move(staging), problem, denseFloats(step.outputs[0].layout.shape),
               weights, onednn::makePrimitive);
}

}  // namespace saker::cpu
