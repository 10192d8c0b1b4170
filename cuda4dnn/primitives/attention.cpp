// Attention: fused by our kernels or, in 16 bits, by cuDNN; and as two products around a softmax.
#include "graph/ops/attention.hpp"

#include <algorithm>

#include "csl/check.hpp"
#include "kernels/attention.hpp"
#include "kernels/normalize.hpp"
#include "libraries/cudnn.hpp"
#include "primitives/channel_attention.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"
#include "primitives/product.hpp"
#include "primitives/quantized.hpp"
#include "primitives/regions.hpp"

namespace saker::cuda {
namespace {

constexpr size_t kMask = ops::Attention::kMask;
constexpr size_t kRowTerm = ops::Attention::kRowTerm;
constexpr size_t kColumnTerm = ops::Attention::kColumnTerm;
constexpr size_t kFusedEngines = 2;
constexpr size_t kProductAlgorithms = 2;

struct Operands {
  Place query;
  Place key;
  Place value;
  std::optional<Place> mask;  // broadcast to the scores of as many images as it has
  bool maskIsConstant = false;
  std::vector<Place> grid;  // the terms of its rows and its columns
  Place output;
  float scale;
  Precision precision;

  explicit Operands(const Step& step)
      : query(Place::input(step, 0)),
        key(Place::input(step, 1)),
        value(Place::input(step, 2)),
        output(Place::output(step, 0)),
        scale(step.op.get<ops::Attention>().scale),
        precision(step.precision) {
    if (step.has(kRowTerm)) grid = {Place::input(step, kRowTerm), Place::input(step, kColumnTerm)};
    if (!step.has(kMask)) return;
    mask = Place::input(step, kMask);
    maskIsConstant = static_cast<bool>(step.constant(kMask));
    mask->layout = mask->layout.broadcastTo(
        ops::Attention::maskShapeFor(query.layout.shape, key.layout.shape, mask->layout.shape));
  }

  // It overflows on float32's lowest number, with which masks hide keys, and a query that sees no
  // key then gets zeros for the mean.
  bool suitsCudnn() const {
    if (!mask) return grid.empty();
    const int64_t images = mask->layout.shape[0];
    return grid.empty() && mask->layout.type == DType::Float16 &&
           (images == 1 || images == query.layout.shape[0]);
  }
};

void addSoftmax(Sequence& sequence, const Place& scores, const Place& weights) {
  const auto run = [gpu = sequence.gpu(), in = narrowViewOf(scores.layout),
                    out = narrowViewOf(weights.layout)](const Launch& launch, cudaStream_t stream) {
    SAKER_CHECK(kernels::softmax(gpu, stream, in.at(launch.inputs[0]), out.at(launch.outputs[0]),
                                 in.rank - 1, false));
  };
  sequence.add({run}, {scores}, {weights});
}

void addTerms(Sequence& sequence, const Operands& operands, const Place& scores) {
  const auto add = [&](const Place& term, const Shape& shape) {
    const Place sums = scores.as(scores.layout.reshaped(shape).value());
    sequence.addElementwise(ScalarProgram::single(Function::Add, {DType::Float32, DType::Float32}),
                            {sums, term.as(term.layout.broadcastTo(shape))}, sums);
  };
  if (operands.mask) {
    Shape repeated = operands.mask->layout.shape;
    repeated.insert(repeated.begin(), scores.layout.shape[0] / repeated[0]);
    add(*operands.mask, repeated);
  }
  for (size_t i = 0; i < operands.grid.size(); ++i) {
    const Place& term = operands.grid[i];
    Shape own = term.layout.shape;
    own.insert(own.end() - static_cast<int64_t>(i), 1);
    Shape grid = own;
    grid.end()[-2] = operands.grid[0].layout.shape.back();
    grid.back() = operands.grid[1].layout.shape.back();
    add(term.as(term.layout.reshaped(own).value()), grid);
  }
}

// The scores stay float32, where they cannot overflow.
bool assembleProducts(Sequence& sequence, const Operands& operands, size_t algorithm) {
  const Place keys = operands.key.as(operands.key.layout.transposed({0, 1, 3, 2}));
  const std::optional<Place> scores =
      addSums(sequence, {operands.query, keys, operands.precision, operands.scale}, DType::Float32,
              algorithm);
  if (!scores) return false;
  addTerms(sequence, operands, *scores);
  const Place weights =
      sequence.temporary(Layout::dense(operands.value.layout.type, scores->layout.shape));
  addSoftmax(sequence, *scores, weights);
  return addProduct(sequence, {weights, operands.value, operands.precision}, operands.output,
                    algorithm);
}

Layout forCudnn(const Layout& layout) { return withPackedUnitAxes(layout, {0, 1, 2, 3}); }

bool hasAlignedRows(const Place& place) {
  const Ints strides = forCudnn(place.layout).strides;
  const auto isAligned = [&](int64_t stride) {
    return stride > 0 && stride * sizeOf(place.layout.type) % kCudnnAlignment == 0;
  };
  return place.alignment >= kCudnnAlignment && strides.back() == 1 &&
         std::all_of(strides.begin(), strides.end() - 1, isAligned);
}

Layout denseLike(const Place& place) {
  return Layout::dense(place.layout.type, place.layout.shape);
}

// Dense, and repeated over no more than the images and the heads.
Place maskForCudnn(Sequence& sequence, const Place& mask) {
  Shape sizes = mask.layout.shape;
  for (const int axis : {0, 1}) {
    if (mask.layout.strides[axis] == 0) sizes[axis] = 1;
  }
  const Place part = mask.slice(Ints(sizes.size(), 0), sizes);
  const bool fits = part.layout.isDense() && part.alignment >= kCudnnAlignment;
  return fits ? part : sequence.copy(part, denseLike(part));
}

bool assembleFused(Sequence& sequence, const Operands& operands, size_t engine) {
  std::vector<Place> inputs;
  for (const Place& input : {operands.query, operands.key, operands.value}) {
    inputs.push_back(hasAlignedRows(input) ? input : sequence.copy(input, denseLike(input)));
  }
  const bool direct = hasAlignedRows(operands.output);
  const Place result = direct ? operands.output : sequence.temporary(denseLike(operands.output));
  CudnnAttention attention{.query = forCudnn(inputs[0].layout),
                           .key = forCudnn(inputs[1].layout),
                           .value = forCudnn(inputs[2].layout),
                           .output = forCudnn(result.layout),
                           .scale = operands.scale};
  if (operands.mask) {
    attention.mask = forCudnn(inputs.emplace_back(maskForCudnn(sequence, *operands.mask)).layout);
  }
  std::optional<Kernel> kernel = cudnnKernel(sequence.context(), attention, engine, kFusedEngines);
  if (!kernel) return false;
  sequence.add(std::move(*kernel), inputs, {result});
  if (!direct) sequence.addCopy(result, operands.output);
  return true;
}

// Dense, with rows of whole vectors.
Layout widenedLike(const Place& place) {
  constexpr int64_t kVectorElements = 8;
  Shape shape = place.layout.shape;
  shape.back() = roundUp(shape.back(), kVectorElements);
  return Layout::dense(place.layout.type, shape);
}

bool suitsOwnKernels(const Place& place) {
  return hasAlignedRows(place) && widenedLike(place).shape == place.layout.shape;
}

// The operands as the kernels take them, with copies in `sequence` for rows that are not aligned.
struct OwnOperands {
  std::vector<Place> inputs;
  Place result;
  kernels::AttentionOperands views;

  OwnOperands(const Operands& operands, Sequence* sequence) : result(operands.output) {
    const auto staged = [&](const Place& place, bool copies) {
      if (suitsOwnKernels(place)) return place;
      if (sequence == nullptr) return place.as(widenedLike(place));
      return copies ? sequence->copy(place, widenedLike(place))
                    : sequence->temporary(widenedLike(place));
    };
    inputs = {staged(operands.query, true), staged(operands.key, true),
              staged(operands.value, true)};
    result = staged(result, false);
    const auto viewAt = [](const Place& place) { return narrowViewOf(place.layout); };
    views = {.query = viewAt(inputs[0]),
             .key = viewAt(inputs[1]),
             .value = viewAt(inputs[2]),
             .output = viewAt(result),
             .scale = operands.scale,
             .tf32 = operands.precision == Precision::Tf32};
    if (operands.mask) views.mask = viewAt(inputs.emplace_back(*operands.mask));
    views.maskIsConstant = operands.maskIsConstant;
    if (operands.grid.empty()) return;
    views.rowTerm = viewAt(inputs.emplace_back(operands.grid[0]));
    views.columnTerm = viewAt(inputs.emplace_back(operands.grid[1]));
  }
};

// `input` gives the address of each input that there is, by its number among those.
template <class Input>
kernels::AttentionOperands placedAt(kernels::AttentionOperands views, Input input, void* output) {
  size_t next = 0;
  for (kernels::TensorView* view :
       {&views.query, &views.key, &views.value, &views.mask, &views.rowTerm, &views.columnTerm}) {
    if (view->rank > 0) *view = view->at(input(next++));
  }
  views.output = views.output.at(output);
  return views;
}

Kernel ownAttentionKernel(const Preparation& preparation, const Operands& operands,
                          const kernels::AttentionVariant& variant) {
  Sequence sequence(preparation);
  const OwnOperands own(operands, &sequence);
  const auto run = [views = own.views, start = variant.launch](const Launch& launch,
                                                               cudaStream_t stream) {
    const auto input = [&](size_t i) { return launch.inputs[i]; };
    SAKER_CHECK(start(placedAt(views, input, launch.outputs[0]), stream));
  };
  sequence.add({run}, own.inputs, {own.result});
  if (!suitsOwnKernels(operands.output)) {
    sequence.addCopy(own.result.slice({0, 0, 0, 0}, operands.output.layout.shape), operands.output);
  }
  return sequence.finish();
}

void offerOwnAttention(Candidates& candidates, const Preparation& preparation,
                       const Operands& operands) {
  const auto isNarrow = [](const Operand& each) { return each.layout.count() <= INT32_MAX / 4; };
  if (!std::ranges::all_of(preparation.step.inputs, isNarrow) ||
      (operands.mask && operands.mask->layout.count() > INT32_MAX))
    return;
  for (const kernels::AttentionVariant& variant :
       kernels::attentionVariants(preparation.gpu, OwnOperands(operands, nullptr).views)) {
    const auto build = [=] {
      return std::optional(ownAttentionKernel(preparation, operands, variant));
    };
    candidates.push_back({variant.name, build, BuildCost::Slight});
  }
}

Candidates attentionCandidates(const Preparation& preparation) {
  // From here on, writing the scores out cannot win in FP16, and timing that would take much
  // memory.
  constexpr int64_t kMostStoredScores = 1 << 23;
  const Step& step = preparation.step;
  const Operands operands(step);
  require(operands.key.layout.count() > 0, "expected keys, found the shape ",
          operands.key.layout.shape);
  Candidates candidates = channelAttentionCandidates(preparation);
  offerOwnAttention(candidates, preparation, operands);
  const int64_t scores =
      elementCount(operands.query.layout.shape, 0, 3) * operands.key.layout.shape[2];
  if (candidates.empty() || step.precision != Precision::Fp16 || scores <= kMostStoredScores) {
    offerSequences(candidates, preparation, "cublaslt+softmax+cublaslt", kProductAlgorithms,
                   [operands](Sequence& sequence, size_t algorithm) {
                     return assembleProducts(sequence, operands, algorithm);
                   });
  }
  // cuDNN compiles its kernel for each shape, which a run cannot wait for.
  if (hasSixteenBits(step.precision) && !step.dynamic && operands.suitsCudnn()) {
    const size_t first = candidates.size();
    offerSequences(candidates, preparation, "cudnn attention", kFusedEngines,
                   [operands](Sequence& sequence, size_t engine) {
                     return assembleFused(sequence, operands, engine);
                   });
    setCostFrom(candidates, first, BuildCost::Compiling);
  }
  return candidates;
}

}  // namespace

// Only where the kernels can read and write the operands as they lie.
Candidates attentionQuantizeCandidates(const Preparation& preparation, const Body& body) {
  const Step& region = preparation.step;
  Operands operands(body->front());
  operands.output = Place::output(region, 0);
  const auto isNarrow = [](const Operand& each) { return each.layout.count() <= INT32_MAX / 4; };
  if (!std::ranges::all_of(
          std::array{operands.query, operands.key, operands.value, operands.output},
          suitsOwnKernels) ||
      !std::ranges::all_of(region.inputs, isNarrow) || operands.key.layout.count() == 0 ||
      (operands.mask && operands.mask->layout.count() > INT32_MAX)) {
    return {};
  }
  const QuantizedOutput bytes(body->back());
  kernels::AttentionOperands views = OwnOperands(operands, nullptr).views;
  views.output = bytes.view;
  views.quantizing = bytes.quantizing;
  std::vector<size_t> sources;  // of the inputs that it has
  for (size_t i = 0; i < body->front().inputs.size(); ++i) {
    if (const std::optional<size_t> input = regionInputOf(region, 0, i)) sources.push_back(*input);
  }
  Candidates candidates;
  for (const kernels::AttentionVariant& variant :
       kernels::attentionVariants(preparation.gpu, views)) {
    const auto run = [views, sources, start = variant.launch](const Launch& launch,
                                                              cudaStream_t stream) {
      kernels::AttentionOperands placed = placedAt(
          views, [&](size_t i) { return launch.inputs[sources[i]]; }, launch.outputs[0]);
      placed.quantizing.notFinite = launch.notFinite;
      SAKER_CHECK(start(placed, stream));
    };
    candidates.push_back(only(variant.name, {run}).front());
  }
  return reportingOverflow(std::move(candidates));
}

void addAttentionFactories(FactoryTable& table) { table.add<ops::Attention>(attentionCandidates); }

}  // namespace saker::cuda
