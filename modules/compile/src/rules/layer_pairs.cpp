// Joins a convolution and a layer beside it, where CUDA has a kernel for the two.
#include <algorithm>

#include "graph/ops/linear.hpp"
#include "graph/ops/spatial.hpp"
#include "rules/regions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

constexpr int64_t kMostImageChannels = 4;

bool pairsLayers(const Rewrite& at) {
  return mayJoinLayers(at) && hasSixteenBits(at.compilation.precisionOf(at.node));
}

// Whether it is over a plane or a volume of known size, with constant weights and at most an
// activation.
bool isPairable(const Rewrite& at, const Node& conv, int mostAxes = 4) {
  const ValueId result = conv.outputs[0];
  const std::optional<SimpleEpilogue> epilogue =
      asSimpleEpilogue(conv.op.get<ops::Conv>().epilogue);
  return epilogue && conv.inputs.size() <= ops::kBias + 1 && hasOrdinarySize(at, result) &&
         hasOrdinarySize(at, conv.inputs[ops::kData]) && at.rank(result) >= 4 &&
         at.rank(result) <= mostAxes && at.type(result) == DType::Float32 &&
         at.constantOf(conv.inputs[ops::kWeights]) && at.isSettled(conv.input(ops::kBias));
}

// The ungrouped convolution that only the visited node reads.
const Node* firstOfPair(const Rewrite& at) {
  const Node* first = at.soleProducer<ops::Conv>(at.input(0));
  const bool suits = first != nullptr && first->op.get<ops::Conv>().groups == 1 &&
                     at.compilation.precisionOf(*first) == at.compilation.precisionOf(at.node) &&
                     isPairable(at, *first) && hasOrdinarySize(at, at.output());
  return suits ? first : nullptr;
}

bool isPlainWindow(const WindowGeometry& window, int64_t mostTaps) {
  return std::ranges::max(window.kernel) <= mostTaps && std::ranges::max(window.dilations) == 1;
}

bool suitsPooledStem(const WindowGeometry& stem, const WindowGeometry& pool) {
  const int64_t taps = stem.kernel[0];
  const auto overlapsLittle = [](int64_t size, int64_t stride) {
    return size == stride || size == stride + 1;
  };
  return isPlainWindow(stem, 7) && stem.kernel[1] == taps && taps > 1 && taps % 2 == 1 &&
         std::ranges::max(stem.strides) <= 2 && isPlainWindow(pool, 3) &&
         std::ranges::equal(pool.kernel, pool.strides, overlapsLittle);
}

bool onlyClamps(const ScalarProgram& epilogue) {
  const std::optional<Instruction> activation = asSimpleEpilogue(epilogue)->activation;
  return !activation || activation->function == Function::Relu ||
         (activation->function == Function::Clip && activation->a <= activation->b);
}

// The convolution, after the padding of the image's channels.
std::vector<Node> stemOn(Rewrite& at, const Node& conv, ValueId image) {
  std::vector<Node> body;
  Builder builder(at.graph(), body);
  Values inputs = conv.inputs;
  const int64_t extra = at.shape(inputs[ops::kWeights])[1] - at.shape(image)[1];
  inputs[ops::kData] = appendZeros(builder, image, 1, extra);
  builder.add(conv.op, inputs);
  return body;
}

}  // namespace

// Larger layers are bound by memory and not by latency. Their own kernels move it better, unless
// the first is pointwise and expands a few channels.
Values pairWithDepthwise(Rewrite& at) {
  constexpr int64_t kMostProducts = 256;
  constexpr int64_t kStepProducts = 32;  // the kernel computes no fewer for each element
  constexpr int64_t kMostWork = 3 << 24;
  constexpr int64_t kAlignedChannels = 4;
  const auto* depthwise = at.node.op.as<ops::Conv>();
  if (depthwise == nullptr || !mayJoinLayers(at) ||
      at.compilation.precisionOf(at.node) != Precision::Fp16 || !isPairable(at, at.node))
    return {};
  const Node* first = firstOfPair(at);
  if (first == nullptr) return {};
  const Shape middle = at.shape(at.input(ops::kData));
  const Shape weights = at.shape(at.input(ops::kWeights));
  const int64_t channels = middle[1];
  const int64_t products = elementCount(at.shape(first->inputs[ops::kWeights]), 1, 4);
  const Shape data = at.shape(first->inputs[ops::kData]);
  const bool expands = products == data[1] && products > kMostImageChannels &&
                       products <= kStepProducts && channels >= 2 * products &&
                       spatialSizes(data) == spatialSizes(middle);
  const WindowGeometry window = depthwise->geometry(middle, weights);
  if (depthwise->groups != channels || weights[0] != channels || channels % kAlignedChannels != 0 ||
      (window.kernel != Shape{3, 3} && window.kernel != Shape{5, 5}) || !isPlainWindow(window, 5) ||
      std::ranges::max(window.strides) > 2 || products > kMostProducts ||
      (elementCount(middle) > kMostWork / std::max(products, kStepProducts) && !expands)) {
    return {};
  }
  const std::vector<Node> body{*first, at.node};
  if (!fitsWorkspace(at, body)) return {};
  at.standFor({first, &at.node});
  return addRegion(at, ops::Fused::Pattern::ConvDepthwise, body);
}

// The kernel reads the image as it lies, so the step that pads its channels goes too.
Values pairStemWithPool(Rewrite& at) {
  const auto* pool = at.node.op.as<ops::Pool>();
  if (pool == nullptr || pool->kind != ops::Pool::Kind::Max || !pairsLayers(at)) return {};
  const Node* first = firstOfPair(at);
  if (first == nullptr) return {};
  const auto& stem = first->op.get<ops::Conv>();
  ValueId image = first->inputs[ops::kData];
  const Shape weights = at.shape(first->inputs[ops::kWeights]);
  if (weights[1] > kMostImageChannels || !onlyClamps(stem.epilogue) ||
      !suitsPooledStem(stem.geometry(at.shape(image), weights),
                       pool->geometry(at.shape(at.input(0))))) {
    return {};
  }
  std::vector<const Node*> joined{first, &at.node};
  if (const Node* pad = at.producer(image);
      appendedChannels(at, pad) > 0 && hasOrdinarySize(at, pad->inputs[0])) {
    image = pad->inputs[0];
    joined.push_back(pad);
  }
  std::vector<Node> body = stemOn(at, *first, image);
  Builder(at.graph(), body).add(at.node.op, {body.back().outputs[0]});
  if (!fitsWorkspace(at, body)) return {};
  at.standFor(joined);
  return addRegion(at, ops::Fused::Pattern::ConvPool, body);
}

// Likewise. The kernel keeps all weights in shared memory.
Values fuseStem(Rewrite& at) {
  constexpr int64_t kMostWeights = 1 << 15;
  constexpr int kVolumeAxes = 5;
  const auto* conv = at.node.op.as<ops::Conv>();
  if (conv == nullptr || conv->groups != 1 || !pairsLayers(at) ||
      !isPairable(at, at.node, kVolumeAxes)) {
    return {};
  }
  const Node* pad = at.soleProducer(at.input(ops::kData));
  const Shape weights = at.shape(at.input(ops::kWeights));
  if (appendedChannels(at, pad) == 0 || weights[1] > kMostImageChannels ||
      elementCount(weights) > kMostWeights || !hasOrdinarySize(at, pad->inputs[0])) {
    return {};
  }
  const std::vector<Node> body = stemOn(at, at.node, pad->inputs[0]);
  if (!fitsWorkspace(at, body)) return {};
  at.standFor({&at.node, pad});
  return addRegion(at, ops::Fused::Pattern::Stem, body);
}

}  // namespace saker::rules
