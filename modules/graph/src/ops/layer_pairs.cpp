// Shape rules of layer pairs, which are those of their layers in turn.
#include "graph/ops/layer_pairs.hpp"

namespace saker::ops {
namespace {

// `others` are the pair's inputs that the layer reads after `data`.
TensorInfo resultOfLayer(const Op& layer, const TensorInfo& data, const Inference& io,
                         std::initializer_list<size_t> others) {
  std::vector<const TensorInfo*> inputs{&data};
  for (const size_t input : others) inputs.push_back(io.has(input) ? &io.info(input) : nullptr);
  return layer.infer(inputs, 1).front();
}

}  // namespace

void ConvDepthwise::infer(Inference& io) const {
  const TensorInfo middle = resultOfLayer(first, io.info(kData), io, {kWeights, kBias});
  io.setShape(0, *resultOfLayer(depthwise, middle, io, {kDepthwiseWeights, kDepthwiseBias}).shape);
}

void ConvPool::infer(Inference& io) const {
  Shape padded = io.shape(kData);
  const Shape& weights = io.shape(kWeights);
  require(padded.size() > 2 && weights.size() > 2 && padded[1] <= weights[1],
          "expected data with at most the channels of the weights ", weights, ", found ", padded);
  padded[1] = weights[1];
  const TensorInfo middle =
      resultOfLayer(first, {io.type(kData), padded, {}}, io, {kWeights, kBias});
  io.setShape(0, *resultOfLayer(pool, middle, io, {}).shape);
}

Shape middleShapeOf(const Conv& first, const Shape& data, const Shape& weights) {
  Shape shape = first.geometry(data, weights).output;
  shape.insert(shape.begin(), {data[0], weights[0]});
  return shape;
}

}  // namespace saker::ops
