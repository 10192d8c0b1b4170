// TFLite's ops on images.
#include <algorithm>

#include "graph/ops/linear.hpp"
#include "graph/ops/spatial.hpp"
#include "tflite/lowering.hpp"

namespace saker::tflite {
namespace {

bool padsSame(const Call& call) {
  const int64_t padding = call.options.integer("padding");
  require(padding <= 1, "expected the padding 0 or 1, found ", padding);
  return padding == 0;
}

Window windowOf(const Call& call, int rank = 4) {
  Window window{.autoPad = padsSame(call) ? AutoPad::SameUpper : AutoPad::Explicit};
  for (const std::string_view axis : {"d", "h", "w"}) {
    if (axis == "d" && rank == 4) continue;
    window.strides.push_back(call.options.count(text("stride_", axis)));
    const int64_t dilation = call.options.integer(text("dilation_", axis), 0);
    window.dilations.push_back(dilation == 0 ? 1 : dilation);
  }
  return window;
}

// Groups show only in the data's channels, which the graph does not know at its inputs.
int64_t channelsOf(const Call& call, ValueId data) {
  const Shape& declared = call.inputTensor(0).openShape;
  const int64_t known = call.build.shape(data)[1];
  return known != kUnknown || declared.empty() ? known : declared.back();
}

// The filter is [out,height,width,in].
Operands convolution(const Call& call) {
  Translator& build = call.build;
  const ValueId data = call.image();
  const ValueId kernels = call.image(1);
  const int64_t channels = channelsOf(call, data);
  const int64_t perGroup = build.shape(kernels)[1];
  const int64_t groups =
      channels > 0 && perGroup > 0 && channels % perGroup == 0 ? channels / perGroup : 1;
  return {{build.add(ops::Conv{windowOf(call), groups}, {data, kernels, call.optional(2)}), true}};
}

// The filter is [1,height,width,out]. As in LiteRT, the shapes overrule the option's multiplier.
Operands depthwiseConvolution(const Call& call) {
  Translator& build = call.build;
  const ValueId data = call.image();
  const ValueId kernels = build.reordered(call.plain(1, 4), {3, 0, 1, 2});
  int64_t groups = channelsOf(call, data);
  if (groups == kUnknown) groups = build.shape(kernels)[0] / call.options.count("depth_multiplier");
  return {{build.add(ops::Conv{windowOf(call), groups}, {data, kernels, call.optional(2)}), true}};
}

// The filter is [depth,height,width,in,out].
Operands volumeConvolution(const Call& call) {
  const ValueId data = call.image(0, 5);
  const ValueId kernels = call.build.reordered(call.plain(1, 5), {4, 3, 0, 1, 2});
  return {{call.build.add(ops::Conv{windowOf(call, 5)}, {data, kernels, call.optional(2)}), true}};
}

// The inputs are the output's shape, the filter, the data and the bias.
template <int kRank>
Operands transposedConvolution(const Call& call) {
  Translator& build = call.build;
  const Window window = windowOf(call, kRank);
  Settings attributes;
  attributes.add("padding", padsSame(call) ? "SAME" : "VALID");
  const auto addForAllAxes = [&](const char* key, const Ints& spatial) {
    attributes.add(key, 1);
    for (const int64_t number : spatial) attributes.add(key, static_cast<double>(number));
    attributes.add(key, 1);
  };
  addForAllAxes("strides", window.strides);
  addForAllAxes("dilations", window.dilations);
  const ValueId given = call.plain(1, kRank);
  const ValueId filter = kRank == 4 ? build.reordered(given, {1, 2, 0, 3}) : given;
  Operands result = call.as(kRank == 4 ? "Conv2DBackpropInput" : "Conv3DBackpropInputV2",
                            {call.inputs[0], {filter}, {call.image(2, kRank), true}}, attributes);
  if (call.inputs.size() > 3) {
    result[0].value = build.withChannels(Function::Add, result[0].value, call.plain(3, 1));
  }
  return result;
}

ValueId pooled(const Call& call, ops::Pool::Kind kind, ValueId data) {
  const Shape kernel{call.options.count("filter_h"), call.options.count("filter_w")};
  return call.build.add(ops::Pool{kind, kernel, windowOf(call)}, {data});
}

template <ops::Pool::Kind kKind>
Operands pool(const Call& call) {
  return {{pooled(call, kKind, call.image()), true}};
}

Operands rootMeanSquarePool(const Call& call) {
  const ValueId data = call.image();
  const ValueId squares = call.build.apply(Function::Mul, {data, data});
  const ValueId means = pooled(call, ops::Pool::Kind::Average, squares);
  return {{call.build.apply(Function::Sqrt, {means}), true}};
}

template <bool kNearest>
Operands resize(const Call& call) {
  require(!call.options.flag("align_corners") || !call.options.flag("half_pixel_centers"),
          "expected align_corners or half_pixel_centers, found both");
  return call.as(kNearest ? "ResizeNearestNeighbor" : "ResizeBilinear",
                 {{call.image(), true}, call.inputs[1]}, call.options);
}

constexpr OpRow kImageRows[] = {
    {"AVERAGE_POOL_2D", "Pooling", 1, 1, pool<ops::Pool::Kind::Average>},
    {"CONV_2D", "Convolution", 2, 3, convolution},
    {"CONV_3D", "Convolution", 2, 3, volumeConvolution},
    {"CONV_3D_TRANSPOSE", "Deconvolution", 3, 4, transposedConvolution<5>},
    {"DEPTHWISE_CONV_2D", "Convolution", 2, 3, depthwiseConvolution},
    {"DEPTH_TO_SPACE", "DepthToSpace", 1, 1, "DepthToSpace", Numbers::Picks},
    {"L2_POOL_2D", "Pooling", 1, 1, rootMeanSquarePool},
    {"LOCAL_RESPONSE_NORMALIZATION", "LRN", 1, 1, "LRN"},
    {"MAX_POOL_2D", "Pooling", 1, 1, pool<ops::Pool::Kind::Max>, Numbers::Picks},
    {"RESIZE_BILINEAR", "Resize", 2, 2, resize<false>},
    {"RESIZE_NEAREST_NEIGHBOR", "Resize", 2, 2, resize<true>, Numbers::Picks},
    {"SPACE_TO_DEPTH", "SpaceToDepth", 1, 1, "SpaceToDepth", Numbers::Picks},
    {"TRANSPOSE_CONV", "Deconvolution", 3, 4, transposedConvolution<4>},
};

}  // namespace

std::span<const OpRow> imageRows() { return kImageRows; }

}  // namespace saker::tflite
