// Conv and ConvTranspose: gathers the candidates, and finds those that are plain products.
#include "primitives/convolution.hpp"

#include <algorithm>

#include "graph/ops/linear.hpp"
#include "primitives/factories.hpp"
#include "primitives/lowered_epilogue.hpp"
#include "primitives/own_convolution.hpp"
#include "primitives/product.hpp"

namespace saker::cuda {
namespace {

bool allAre(const Ints& values, int64_t wanted) {
  return std::ranges::all_of(values, [&](int64_t value) { return value == wanted; });
}

// [N,C,...] as [N,pixels,C].
std::optional<Layout> asPixelRows(const Layout& layout) {
  const Shape& shape = layout.shape;
  const auto flat = layout.reshaped({shape[0], shape[1], elementCount(shape, 2, layout.rank())});
  return flat ? std::optional(flat->transposed({0, 2, 1})) : std::nullopt;
}

// The data's pixels times the weights, which lie as a matrix with a row per index of their axis 0.
std::optional<Product> pixelProduct(const Step& step, bool transposeWeights) {
  const Place data = Place::input(step, ops::kData);
  const Place weights = weightsOf(step);
  const std::optional<Layout> pixels = asPixelRows(data.layout);
  if (!pixels || !weights.layout.isPackedChannelsLast()) return std::nullopt;
  const int64_t rows = weights.layout.shape[0];
  Layout matrix = Layout::dense(weights.layout.type, {rows, weights.layout.count() / rows});
  if (transposeWeights) matrix = matrix.transposed({1, 0});
  matrix = matrix.broadcastTo({pixels->shape[0], matrix.shape[0], matrix.shape[1]});
  return Product{data.as(*pixels), weights.as(matrix), step.precision};
}

void offerPointwiseProducts(Candidates& candidates, const Preparation& preparation) {
  const std::optional<Product> product = pixelProduct(preparation.step, true);
  const std::optional<Tail> tail = Tail(preparation.step).viewed(asPixelRows);
  if (product && tail) offerProducts(candidates, preparation, *product, *tail);
}

// Where the taps of a transposed convolution tile the output, each input pixel gives one block of
// it. A product makes the blocks, as [N, pixels..., taps..., M], and the tail puts them in place.
void offerBlockProducts(Candidates& candidates, const Preparation& preparation,
                        const WindowGeometry& window) {
  const std::optional<Product> product = pixelProduct(preparation.step, false);
  if (!product) return;
  const Shape& output = preparation.step.outputs[0].layout.shape;
  const int64_t axes = std::ssize(window.input);
  Shape split{output[0], output[1]};  // N, M, then each axis as its pixel and its tap
  for (int64_t i = 0; i < axes; ++i) split.insert(split.end(), {window.input[i], window.kernel[i]});
  Ints order{0};
  for (int64_t i = 0; i < 2 * axes; ++i) order.push_back(2 + 2 * (i % axes) + i / axes);
  order.push_back(1);
  const Layout blocks = Layout::packed(computeTypeOf(preparation.step), split, order);
  const Tail tail = Tail(preparation.step)
                        .viewed([&](const Layout& each) { return each.reshaped(split); })
                        .value();
  offerSequences(candidates, preparation, "cublaslt+scatter", kMostLtAlgorithms / 2,
                 [product, blocks, tail](Sequence& sequence, size_t algorithm) {
                   const auto sums = addSums(sequence, *product, blocks.type, algorithm);
                   if (sums) tail.addTo(sequence, sums->as(blocks));
                   return sums.has_value();
                 });
}

void offerPlainProducts(Candidates& candidates, const Preparation& preparation) {
  const Op& op = preparation.step.op;
  const WindowGeometry window = geometryOf(preparation.step);
  if (window.kernel != window.strides || !allAre(window.padsBegin, 0) ||
      !allAre(window.padsEnd, 0) || !allAre(window.dilations, 1)) {
    return;
  }
  if (const auto* transposed = op.as<ops::ConvTranspose>()) {
    if (transposed->groups == 1) offerBlockProducts(candidates, preparation, window);
  } else if (op.get<ops::Conv>().groups == 1 && allAre(window.kernel, 1)) {
    offerPointwiseProducts(candidates, preparation);
  }
}

// The step without its bias and epilogue, writing packed channels-last sums.
Step bareStepOf(const Step& step) {
  Step bare = step;
  bare.op = ops::withEpilogue(step.op, {});
  bare.inputs.resize(ops::kBias);
  Operand& output = bare.outputs[0];
  output.layout = Layout::channelsLast(computeTypeOf(step), output.layout.shape);
  output.offset = 0;
  return bare;
}

}  // namespace

WindowGeometry geometryOf(const Step& step) {
  const Shape& data = step.inputs[ops::kData].layout.shape;
  const Shape weights = weightsOf(step).layout.shape;
  const auto* transposed = step.op.as<ops::ConvTranspose>();
  return transposed != nullptr ? transposed->geometry(data, weights)
                               : step.op.get<ops::Conv>().geometry(data, weights);
}

Place weightsOf(const Step& step) {
  const HostTensor constant = step.constant(ops::kWeights);
  if (!constant) return Place::input(step, ops::kWeights);
  return Place::of(constant, Layout::channelsLast(computeTypeOf(step), constant.shape()));
}

void offerOwnKernels(Candidates& candidates, const Preparation& preparation) {
  const Step& step = preparation.step;
  if (LoweredEpilogue::fits(step)) {
    const size_t first = candidates.size();
    std::ranges::move(ownConvolutionCandidates(preparation), std::back_inserter(candidates));
    setCostFrom(candidates, first, BuildCost::Slight);
    return;
  }
  const auto bare = std::make_shared<const Step>(bareStepOf(step));
  for (Candidate& own : ownConvolutionCandidates(
           {*bare, preparation.weights, preparation.context, preparation.gpu})) {
    const auto build = [preparation, bare, buildOwn = std::move(own.build)] {
      std::optional<Kernel> kernel = buildOwn();
      if (!kernel) return kernel;
      Sequence sequence(preparation);
      const Place sums = sequence.temporary(bare->outputs[0].layout);
      const Step& whole = preparation.step;
      sequence.add(std::move(*kernel),
                   {Place::input(whole, ops::kData), Place::input(whole, ops::kWeights)}, {sums});
      Tail(whole).addTo(sequence, sums);
      return std::optional(sequence.finish());
    };
    candidates.push_back({own.name + "+elementwise", build, BuildCost::Slight});
  }
}

namespace {

// cuDNN multiplies several narrow groups at once on tensor cores, which spreads a NaN among them.
// Its depthwise kernels are up to 40 times slower than ours, and so is timing them.
bool leavesOutCudnn(const Step& step, const Candidates& own) {
  constexpr int64_t kWideGroup = 16;
  const auto* conv = step.op.as<ops::Conv>();
  if (conv == nullptr || conv->groups == 1 || own.empty() || own.front().name.starts_with("direct"))
    return false;
  const int64_t width = step.inputs[ops::kData].layout.shape[1] / conv->groups;
  return width < kWideGroup && (width > 1 || hasSixteenBits(step.precision));
}

Candidates convolutionCandidates(const Preparation& preparation) {
  if (preparation.step.inputs[ops::kData].layout.count() == 0) {
    return emptySumCandidates(preparation);
  }
  Candidates candidates;
  Candidates own;
  offerOwnKernels(own, preparation);
  if (!leavesOutCudnn(preparation.step, own)) {
    offerCudnn(candidates, preparation);
    offerCompiledCudnn(candidates, preparation);
  }
  offerPlainProducts(candidates, preparation);
  std::ranges::move(own, std::back_inserter(candidates));
  return candidates;
}

}  // namespace

void addConvolutionFactories(FactoryTable& table) {
  table.add<ops::Conv, ops::ConvTranspose>(convolutionCandidates);
}

}  // namespace saker::cuda
