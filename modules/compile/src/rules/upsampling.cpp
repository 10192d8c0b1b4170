// Convolutions of maps whose pixels are repeated, as in the tail of an upscaler.
#include "graph/ops/spatial.hpp"
#include "rules/convolutions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// Smaller maps do not set a network's memory, and their layers are bound by latency.
constexpr int64_t kFewestElements = 1 << 23;

// Whether it makes four pixels of each.
bool doublesPixels(const Rewrite& at, const Node& node) {
  const auto& resize = node.op.get<ops::Resize>();
  if (resize.mode != ops::Resize::Mode::Nearest || !at.hasSettledParameters(node) ||
      !at.isStatic(node.inputs[0])) {
    return false;
  }
  const Shape& shape = at.shape(node.inputs[0]);
  const auto taps = resize.taps(shape, at.constantOf(node.input(1)), at.constantOf(node.input(2)),
                                at.constantOf(node.input(3)));
  bool doubles = shape.size() == 4 && taps.size() == 2 && taps.front().axis == 2;
  for (const ops::Resize::AxisTaps& along : taps) {
    doubles = doubles && std::ssize(along.indices) == 2 * shape[along.axis];
    for (int i = 0; doubles && i < std::ssize(along.indices); ++i)
      doubles = along.indices[i] == i / 2;
  }
  return doubles;
}

}  // namespace

// The two results that come of one column are computed as twice the channels, which channels-last
// is the same memory. So only rows are repeated, in half the room. Only in FP16, where a frame with
// a NaN, which the new zeros among the weights would spread, is run again.
Values convolveBeforeDoubling(Rewrite& at) {
  const auto* conv = at.node.op.as<ops::Conv>();
  if (conv == nullptr || conv->groups != 1 || !mayFoldLayers(at) ||
      at.compilation.precisionOf(at.node) != Precision::Fp16 || !hasConstantFilters(at, at.node) ||
      at.node.inputs.size() > ops::kBias + 1) {
    return {};
  }
  const Node* resize = at.soleProducer<ops::Resize>(at.input(ops::kData));
  const Shape large = at.shape(at.input(ops::kData));
  const Shape result = at.shape(at.output());
  if (resize == nullptr || elementCount(large) < kFewestElements || result[1] % 8 != 0 ||
      !doublesPixels(at, *resize)) {
    return {};
  }
  const WindowGeometry window = conv->geometry(large, at.shape(at.input(ops::kWeights)));
  if (window.kernel[1] != 3 || window.strides != Ints{1, 1} || window.dilations[1] != 1 ||
      window.padsBegin[1] != 1 || window.padsEnd[1] != 1) {
    return {};
  }

  at.standFor({resize});
  const ValueId tall = at.add(ops::Resize{.coordinates = ops::Resize::Coordinates::Asymmetric,
                                          .rounding = ops::Resize::Rounding::Floor},
                              {resize->inputs[0], kNoValue, kNoValue,
                               at.ints({large[0], large[1], large[2], large[3] / 2})});
  at.standFor({&at.node});
  // Row t says which of the three narrow columns tap t falls on.
  const auto gathered = [&](const std::vector<float>& falls) {
    return at.add(ops::MatMul{},
                  {at.input(ops::kWeights), at.constant(HostTensor::of<float>({3, 3}, falls))});
  };
  const ValueId even = gathered({1, 0, 0, 0, 1, 0, 0, 1, 0});
  const ValueId odd = gathered({0, 1, 0, 0, 1, 0, 0, 0, 1});
  const ValueId bias = at.input(ops::kBias);
  const ValueId pairs = at.add(*conv, {tall, at.concat({even, odd}, 0),
                                       bias != kNoValue ? at.concat({bias, bias}, 0) : kNoValue});
  const ValueId apart = at.reshapeTo(pairs, {result[0], 2, result[1], result[2], result[3] / 2});
  return {at.reshapeTo(at.transpose(apart, {0, 2, 3, 4, 1}), result)};
}

}  // namespace saker::rules
