// Pointwise layers that each take a share of the channels, and whose results are joined again.
#include "graph/ops/views.hpp"
#include "rules/convolutions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// The zeros cost products, which such layers have to spare while there are few of them.
constexpr size_t kMostShares = 4;
constexpr int64_t kMostWeights = 1 << 19;

// The maps whose channels from `first` on are the layer's data.
ValueId mapsSharedBy(const Rewrite& at, const Node& layer, int64_t first) {
  const ValueId data = layer.inputs[ops::kData];
  const Node* slice = at.producer<ops::Slice>(data);
  if (slice == nullptr || !at.hasSettledParameters(*slice) || !at.isStatic(slice->inputs[0]))
    return kNoValue;
  const std::vector<ops::Slice::Range> ranges = rangesOf(at, *slice);
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    const auto [start, step, size] = ranges[axis];
    const bool fits = axis == 1 ? start == first : size == at.shape(slice->inputs[0])[axis];
    if (!fits || step != 1) return kNoValue;
  }
  return slice->inputs[0];
}

}  // namespace

// One layer with blocks along the diagonal of its weights reads and writes whole pixels, and can
// fuse with what follows. Only in FP16, where a frame with a NaN, which zeros spread, is run again.
Values joinSplitLayers(Rewrite& at) {
  const auto* concat = at.node.op.as<ops::Concat>();
  if (concat == nullptr || !mayFoldLayers(at) || at.node.inputs.size() > kMostShares ||
      at.compilation.precisionOf(at.node) != Precision::Fp16 ||
      normalizeAxis(concat->axis, at.rank(at.output())) != 1) {
    return {};
  }
  std::vector<const Node*> layers;
  ValueId maps = kNoValue;
  int64_t channels = 0;
  for (const ValueId part : at.node.inputs) {
    const Node* layer = bareConvolution(at, part);
    if (layer == nullptr || !isPointwise(at, *layer)) return {};
    const ValueId shared = mapsSharedBy(at, *layer, channels);
    if (shared == kNoValue || (maps != kNoValue && shared != maps)) return {};
    maps = shared;
    channels += at.shape(layer->inputs[ops::kData])[1];
    layers.push_back(layer);
  }
  if (channels != at.shape(maps)[1] || channels * at.shape(at.output())[1] > kMostWeights)
    return {};

  const auto zeros = [&](const Shape& shape) {
    return at.constant(HostTensor::zeros(DType::Float32, shape));
  };
  Values rows;
  Values biases;
  int64_t before = 0;
  for (const Node* layer : layers) {
    const ValueId weights = layer->inputs[ops::kWeights];
    Shape left = at.shape(weights);
    Shape right = left;
    right[1] = channels - before - left[1];
    left[1] = before;
    before = channels - right[1];
    rows.push_back(at.concat({zeros(left), weights, zeros(right)}, 1));
    const ValueId bias = layer->input(ops::kBias);
    biases.push_back(bias != kNoValue ? bias : zeros({left[0]}));
  }
  layers.push_back(&at.node);
  at.standFor(layers);
  return {at.add(ops::Conv{}, {maps, at.concat(rows, 0), at.concat(biases, 0)})};
}

}  // namespace saker::rules
