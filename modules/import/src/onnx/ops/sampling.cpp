// Converters of the ops that sample a feature map at computed positions.
#include "graph/ops/sampling.hpp"

#include "graph/ops/detection.hpp"
#include "onnx/ops/expansions.hpp"
#include "onnx/ops/window.hpp"

namespace saker::onnx {
namespace {

Results roiAlign(const Call& node) {
  const bool halfPixel =
      node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  return emit(ops::RoiAlign{node.positive("output_height", 1), node.positive("output_width", 1),
                            node.integer("sampling_ratio", 0), node.number("spatial_scale", 1),
                            halfPixel, node.choice<bool>("mode", {{"avg", false}, {"max", true}})},
              node.inputs());
}

Results maxRoiPool(const Call& node) {
  const Ints pooled = node.integers("pooled_shape");
  require(pooled.size() == 2, "expected a pooled_shape of two sizes, found ", pooled);
  return emit(ops::RoiPooling{pooled[0], pooled[1], node.number("spatial_scale", 1)},
              node.inputs());
}

Results gridSample(const Call& node) {
  using Mode = ops::GridSample::Mode;
  using Padding = ops::GridSample::Padding;
  const ops::GridSample op{
      node.choice<Mode>("mode", {{"linear", Mode::Linear},
                                 {"bilinear", Mode::Linear},
                                 {"nearest", Mode::Nearest},
                                 {"cubic", Mode::Cubic},
                                 {"bicubic", Mode::Cubic}}),
      node.choice<Padding>("padding_mode", {{"zeros", Padding::Zeros},
                                            {"border", Padding::Border},
                                            {"reflection", Padding::Reflection}}),
      node.flag("align_corners")};
  const Value x = node.input(0);
  const DType type = isFloat(x.type()) ? x.type() : DType::Float64;
  return emit(op, {x.cast(type), node.input(1).cast(type)}).cast(x.type());
}

// Pixel positions as GridSample takes them.
Value normalized(const Value& pixels, const Value& size, bool alignCorners) {
  const Value length = size.cast(pixels.type());
  return (alignCorners ? pixels * 2 / maximum(length - 1, 1) : (pixels * 2 + 1) / length) - 1;
}

// Written for three spatial axes, of which two-dimensional grids drop the first.
Results affineGrid(const Call& node) {
  const Value theta = node.input(0);
  const Value spatial = theta.list({node.input(1)}).slice(0, 2, kToEnd);
  const Value axes = spatial.size(0);
  const Value sizes = theta.list({1, spatial}).slice(0, -3, kToEnd);
  std::vector<Value> coordinates;
  for (int64_t axis = 2; axis >= 0; --axis) {
    const Value size = sizes.slice(0, axis, axis + 1);
    const Value line =
        normalized(countTo(size).cast(theta.type()), size, node.flag("align_corners"));
    Ints shape(4, 1);
    shape[axis] = -1;
    coordinates.push_back(line.reshape({theta.ints(shape)}).expand({sizes, 1}));
  }
  const Value points = concat(coordinates, 3).slice(3, 0, axes).reshape({1, -1, 1, axes});
  const Value linear = theta.slice(2, 0, -1).unsqueeze({1});
  const Value shift = theta.slice(2, -1, kToEnd).transpose({0, 2, 1});
  return ((points * linear).reduce(ops::Reduce::Kind::Sum, {3}, false) + shift)
      .reshape({theta.size(0), spatial, axes});
}

Results deformableConv(const Call& node) {
  node.find("kernel_shape");  // the weights have it too
  return DeformableConv{convolutionOf(node), node.positive("offset_group", 1),
                        node.input(1),       node.input(2),
                        node.optional(4),    node.optional(3)}
      .of(node.input(0));
}

constexpr OpRow kSamplingRows[] = {
    {"AffineGrid", 20, affineGrid}, {"DeformConv", 19, deformableConv, "2 spatial axes."},
    {"GridSample", 16, gridSample}, {"MaxRoiPool", 1, maxRoiPool},
    {"RoiAlign", 10, roiAlign},     {"com.microsoft.GridSample", 1, gridSample},
};

}  // namespace

// Samples the image for each tap and output pixel; a 1x1 convolution then weighs the samples.
Value DeformableConv::of(const Value& x) const {
  require(weights.knownRank().value_or(4) == 4, "only two spatial axes are supported");
  const Window& window = convolution.window;
  const Value images = x.size(0) * offsetGroups;
  const Value taps = weights.size(2) * weights.size(3);
  const Value output = offsets.shape(2, 4);
  const Value byTap = offsets.reshape({images, weights.shape(2, 4), 2, output});

  // As [images, kernel height, kernel width, output height, output width, 1].
  const auto positions = [&](int64_t axis) {
    const auto entry = [&](const Ints& list, int64_t otherwise) {
      require(list.empty() || list.size() == 2, "expected two values for each attribute");
      return list.empty() ? otherwise : list[axis];
    };
    const Value offset = byTap.gather(3, output.scalar(static_cast<double>(axis)));
    const Value tap = countTo(weights.size(2 + axis)) * entry(window.dilations, 1);
    const Value start =
        countTo(offset.size(3 + axis)) * entry(window.strides, 1) - entry(window.padsBegin, 0);
    const Value pixel = tap.along(axis - 4, offset) + start.along(axis - 2, offset);
    return normalized(pixel.cast(x.type()) + offset, x.size(2 + axis), false).unsqueeze({5});
  };
  const Value grid = concat({positions(1), positions(0)}, 5).reshape({images, taps, -1, 2});
  Value samples =
      emit(ops::GridSample{}, {x.reshape({images, x.size(1) / offsetGroups, x.shape(2, 4)}), grid});
  if (mask) samples = samples * mask.reshape({images, 1, taps, -1});
  return emit(ops::Conv{{}, convolution.groups},
              {samples.reshape({x.size(0), x.size(1) * taps, output}),
               weights.reshape({weights.size(0), -1, 1, 1}), bias});
}

OpRows samplingOps() { return kSamplingRows; }

}  // namespace saker::onnx
