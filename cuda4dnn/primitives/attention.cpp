// Attention: fused by our kernel or cuDNN in FP16, and as two products around a softmax in any
// precision.
#include "graph/ops/attention.hpp"

#include <algorithm>

#include "csl/check.hpp"
#include "kernels/attention.hpp"
#include "kernels/normalize.hpp"
#include "libraries/cudnn.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"
#include "primitives/product.hpp"

namespace saker::cuda {
namespace {

constexpr size_t kMask = 3;
constexpr size_t kFusedEngines = 2;
constexpr size_t kProductAlgorithms = 2;

struct Operands {
  Place query;
  Place key;
  Place value;
  std::optional<Place> mask;  // broadcast to the scores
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
    if (!step.has(kMask)) return;
    Shape scores = query.layout.shape;
    scores.back() = key.layout.shape[2];
    mask = Place::input(step, kMask);
    mask->layout = mask->layout.broadcastTo(scores);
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

// The scores stay float32, where they cannot overflow.
bool assembleProducts(Sequence& sequence, const Operands& operands, size_t algorithm) {
  const Place keys = operands.key.as(operands.key.layout.transposed({0, 1, 3, 2}));
  const std::optional<Place> scores =
      addSums(sequence, {operands.query, keys, operands.precision, operands.scale}, DType::Float32,
              algorithm);
  if (!scores) return false;
  if (operands.mask) {
    sequence.addElementwise(ScalarProgram::single(Function::Add, {DType::Float32, DType::Float32}),
                            {*scores, *operands.mask}, *scores);
  }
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

void offerOwnKernel(Candidates& candidates, const Preparation& preparation,
                    const Operands& operands) {
  const std::initializer_list<Place> halves{operands.query, operands.key, operands.value,
                                            operands.output};
  if (!std::ranges::all_of(halves, hasAlignedRows)) return;
  kernels::AttentionOperands views{.query = viewOf(operands.query.layout),
                                   .key = viewOf(operands.key.layout),
                                   .value = viewOf(operands.value.layout),
                                   .output = viewOf(operands.output.layout),
                                   .scale = operands.scale};
  if (operands.mask) views.mask = viewOf(operands.mask->layout);
  for (const kernels::AttentionTiling& tiling : kernels::attentionTilings(preparation.gpu, views)) {
    const std::string name = text("attention_", tiling.queriesPerWarp, "_k", tiling.keySplits);
    const auto start = [views, tiling](const Call& call) {
      const kernels::AttentionOperands placed{
          views.query.at(call.input(0)),  views.key.at(call.input(1)),
          views.value.at(call.input(2)),  views.mask.at(call.input(kMask)),
          views.output.at(call.output()), views.scale};
      return kernels::attention(call.gpu, call.stream, placed, tiling);
    };
    candidates.push_back(ownKernel(preparation, name, start).front());
  }
}

Candidates attentionCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const Operands operands(step);
  require(operands.key.layout.count() > 0, "expected keys, found the shape ",
          operands.key.layout.shape);
  Candidates candidates;
  offerSequences(candidates, preparation, "cublaslt+softmax+cublaslt", kProductAlgorithms,
                 [operands](Sequence& sequence, size_t algorithm) {
                   return assembleProducts(sequence, operands, algorithm);
                 });
  if (step.precision != Precision::Fp16) return candidates;
  offerOwnKernel(candidates, preparation, operands);
  // cuDNN compiles its kernel for each shape, which a run cannot wait for.
  if (!step.dynamic) {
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

void addAttentionFactories(FactoryTable& table) { table.add<ops::Attention>(attentionCandidates); }

}  // namespace saker::cuda
