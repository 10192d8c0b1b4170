// TensorFlow's ops on images, and the detection layers of OpenCV's text graphs.
#include <algorithm>

#include "graph/ops/detection.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"
#include "tensorflow/lowering.hpp"

namespace saker::tensorflow {
namespace {

using ops::Resize;

// Of a list with an entry per axis in the node's data_format; batch and channels must be `neutral`.
Ints spatialPart(const Call& call, const Ints& all, int64_t neutral, std::string_view what) {
  if (all.empty()) return {};
  require(all.size() >= 3, "expected ", what, " for every axis, found ", all);
  const Ints held = isChannelsFirst(call.node) ? all : permuted(all, toChannelsFirst(rankOf(all)));
  require(held[0] == neutral && held[1] == neutral, what,
          " along the batch or the channels are unsupported, found ", all);
  return spatialSizes(held);
}

Window windowOf(const Call& call, const Ints& strides) {
  Window window{spatialPart(call, strides, 1, "strides"),
                spatialPart(call, call.attributes.integers("dilations"), 1, "dilations")};
  const std::string padding = call.attributes.word("padding");
  require(isOneOf(padding, {"SAME", "VALID", "EXPLICIT"}), "unknown padding ", padding);
  if (padding == "SAME") window.autoPad = AutoPad::SameUpper;
  if (padding != "EXPLICIT") return window;
  const Ints pairs = call.attributes.integers("explicit_paddings");
  Ints sides[2];
  for (size_t i = 0; i < pairs.size(); ++i) sides[i % 2].push_back(pairs[i]);
  window.padsBegin = spatialPart(call, sides[0], 0, "pads");
  window.padsEnd = spatialPart(call, sides[1], 0, "pads");
  return window;
}

Window windowOf(const Call& call) { return windowOf(call, call.attributes.integers("strides")); }

// From [spatial..., a, b] to [b, a, spatial...].
ValueId kernelsOf(const Call& call, ValueId filter) {
  const int rank = call.build.rank(filter);
  require(isImageRank(rank), "expected a filter of 4 or 5 axes, found ", call.build.shape(filter));
  Ints order = axisRange(0, rank - 2);
  order.insert(order.begin(), {rank - 1, rank - 2});
  return call.build.reordered(filter, order);
}

Operands convolution(const Call& call) {
  Translator& build = call.build;
  const ValueId data = call.image();
  const ValueId kernels = withPairsSwapped(call, kernelsOf(call, call.plain(1)), 0);
  // Groups show only in the data having more channels than the filter.
  const int64_t channels = build.rank(data) > 1 ? build.shape(data)[1] : kUnknown;
  const int64_t perGroup = build.shape(kernels)[1];
  const int64_t groups =
      channels > 0 && perGroup > 0 && channels % perGroup == 0 ? channels / perGroup : 1;
  return call.imageResult(build.add(ops::Conv{windowOf(call), groups}, {data, kernels}));
}

Operands depthwiseConvolution(const Call& call) {
  Translator& build = call.build;
  const ValueId filter = call.plain(1);
  const Shape shape = build.shape(filter);
  require(shape.size() == 4 && isKnown(shape), "expected a fixed filter of 4 axes, found ", shape);
  const Shape merged{shape[0], shape[1], 1, elementCount(shape, 2, 4)};
  const HostTensor known = build.constantOf(filter);
  const ValueId kernels = kernelsOf(
      call, known ? build.constant(known.reshaped(merged)) : build.reshape(filter, merged));
  return call.imageResult(build.add(ops::Conv{windowOf(call), shape[2]}, {call.image(), kernels}));
}

// The output's size is an input, often a computed one. So this convolves to the usual size and then
// pads or crops by the difference, which the compiler finds to be nothing in the usual case.
Operands transposedConvolution(const Call& call) {
  Translator& build = call.build;
  const ValueId kernels = kernelsOf(call, call.plain(1));
  const Shape kernel = spatialSizes(build.shape(kernels));
  const int axes = rankOf(kernel);
  require(isKnown(kernel), "expected a filter of fixed size");
  ops::ConvTranspose op{windowOf(call)};
  const WindowGeometry window = resolveWindow(op.window, Shape(axes, kUnknown), kernel);
  const bool isSame = op.window.autoPad != AutoPad::Explicit;
  Ints surplus;  // how much further a kernel reaches than the stride
  Ints slack;    // a convolution turns a size into (size + slack) / stride
  for (int axis = 0; axis < axes; ++axis) {
    surplus.push_back((kernel[axis] - 1) * window.dilations[axis] + 1 - window.strides[axis]);
    slack.push_back(isSame ? window.strides[axis] - 1
                           : window.padsBegin[axis] + window.padsEnd[axis] - surplus.back());
    if (!isSame) op.outputPadding.push_back(std::max<int64_t>(-surplus.back(), 0));
  }
  const int first = isChannelsFirst(call.node) ? 2 : 1;
  const ValueId wanted = build.slice(call.indices(0), 0, first, first + axes);
  // As in TensorFlow, convolving that size must give the data's. The reshape fails otherwise.
  const ValueId fitting = build.apply(
      Function::Quotient,
      {build.apply(Function::Add, {wanted, build.ints(slack)}), build.ints(window.strides)});
  const ValueId data = build.reshapeTo(call.image(2), {build.ints({0, 0}), fitting});
  // With explicit pads, the last rows that they cut off may be wanted after all.
  op.window.padsEnd.clear();
  const ValueId usual = build.add(op, {data, kernels});

  const ValueId excess = build.apply(Function::Sub, {build.sizes(usual, 2), wanted});
  ValueId before = build.ints(Ints(axes, 0));
  if (isSame) {
    const auto leadingPad = [&](ValueId total) {
      return build.withNumber(Function::Quotient, build.withNumber(Function::Max, total, 0), 2);
    };
    const ValueId total = build.apply(Function::Add, {build.ints(surplus), excess});
    before = build.apply(Function::Sub, {leadingPad(build.ints(surplus)), leadingPad(total)});
  }
  const ValueId after = build.apply(Function::Neg, {build.apply(Function::Add, {excess, before})});
  return call.imageResult(build.add(ops::Pad{}, {usual, build.concat({before, after}, 0), kNoValue,
                                                 build.ints(axisRange(2, 2 + axes))}));
}

// The window and the strides are attributes, or else the inputs from `first` on.
ops::Pool poolOf(const Call& call, ops::Pool::Kind kind, size_t first) {
  const auto listed = [&](size_t input, const char* key) {
    return call.inputs.size() > first ? call.constant(input).toInts()
                                      : call.attributes.integers(key);
  };
  return {kind, spatialPart(call, listed(first, "ksize"), 1, "windows"),
          windowOf(call, listed(first + 1, "strides"))};
}

template <ops::Pool::Kind kKind>
Operands pool(const Call& call) {
  return call.imageResult(call.build.add(poolOf(call, kKind, 1), {call.image()}));
}

// Input 2 goes to where a pooling of input 0 finds its maxima, and adds up where windows overlap.
Operands unpool(const Call& call) {
  Translator& build = call.build;
  const ValueId data = call.image(0);
  const ValueId places = build.add(ops::PoolIndices{poolOf(call, ops::Pool::Kind::Max, 3)}, {data});
  // This fails unless there is a value for each window.
  const ValueId values =
      build.reshapeTo(call.image(2), {build.ints({0, 0, 0}), build.sizes(places, 3)});
  const ValueId zeros = build.add(
      ops::Expand{}, {build.scalar(build.type(values), 0), build.sizes(build.reshape(data, {-1}))});
  const ValueId filled =
      build.add(ops::ScatterElements{0, ops::ScatterMode::Add},
                {zeros, build.reshape(places, {-1}), build.reshape(values, {-1})});
  return call.imageResult(build.reshapeTo(filled, {build.sizes(data)}));
}

Operands batchNorm(const Call& call) {
  ImportBuilder::BatchNorm statistics{.scale = call.plain(1),
                                      .bias = call.plain(2),
                                      .epsilon = call.attributes.number("epsilon", 1e-4F)};
  if (!call.attributes.flag("is_training")) {
    statistics.mean = call.plain(3);
    statistics.variance = call.plain(4);
  }
  return call.imageResult(call.build.batchNorm(call.image(), statistics));
}

Operands lrn(const Call& call) {
  const Settings& attributes = call.attributes;
  const int64_t size = 2 * attributes.integer("depth_radius", 5) + 1;
  const ops::Lrn op{size, attributes.number("alpha", 1) * static_cast<float>(size),
                    attributes.number("beta", 0.5F), attributes.number("bias", 1)};
  return call.imageResult(call.build.add(op, {call.image()}));
}

Resize resizeOf(const Call& call, Resize::Mode mode) {
  Resize op{.mode = mode,
            .coordinates = Resize::Coordinates::Asymmetric,
            .rounding = Resize::Rounding::Floor,
            .axes = {2, 3}};
  if (call.attributes.flag("align_corners")) {
    op.coordinates = Resize::Coordinates::AlignCorners;
    op.rounding = Resize::Rounding::PreferCeil;
  } else if (call.attributes.flag("half_pixel_centers")) {
    op.coordinates = mode == Resize::Mode::Nearest ? Resize::Coordinates::TfHalfPixelForNearest
                                                   : Resize::Coordinates::HalfPixel;
    op.cubicCoefficient = -0.5F;
    op.excludeOutside = mode == Resize::Mode::Cubic;
  }
  return op;
}

// OpenCV's text graphs may give two factors in place of the size.
template <Resize::Mode kMode>
Operands resize(const Call& call) {
  Translator& build = call.build;
  const ValueId data =
      kMode == Resize::Mode::Nearest ? call.image() : build.cast(call.image(), DType::Float32);
  Values inputs{data, kNoValue, kNoValue, kNoValue};
  if (call.inputs.size() == 3) {
    const std::vector factors{call.constant(1).toScalar(), call.constant(2).toScalar()};
    inputs[2] = build.constant(HostTensor::of({2}, factors).converted(DType::Float32));
  } else {
    inputs[3] = call.indices(1);
  }
  return call.imageResult(build.add(resizeOf(call, kMode), inputs));
}

// The matrix [from, to] of the share that each input pixel has in each output pixel.
ValueId areaWeights(Translator& build, ValueId from, ValueId to) {
  const auto asNumber = [&](ValueId size) {
    return build.cast(build.reshape(size, {}), DType::Float32);
  };
  const auto starts = [&](ValueId size) {
    return build.add(ops::Range{}, {build.scalar(DType::Float32, 0), asNumber(size),
                                    build.scalar(DType::Float32, 1)});
  };
  const auto ends = [&](ValueId pixels) { return build.withNumber(Function::Add, pixels, 1); };
  const ValueId scale = build.apply(Function::Div, {asNumber(to), asNumber(from)});
  const auto inOutput = [&](ValueId edges) {
    return build.unsqueeze(build.apply(Function::Mul, {edges, scale}), {1});
  };
  const ValueId low = build.apply(Function::Max, {inOutput(starts(from)), starts(to)});
  const ValueId high = build.apply(Function::Min, {inOutput(ends(starts(from))), ends(starts(to))});
  return build.apply(Function::Relu, {build.apply(Function::Sub, {high, low})});
}

Operands resizeArea(const Call& call) {
  Translator& build = call.build;
  require(!call.attributes.flag("align_corners"), "align_corners is unsupported");
  ValueId data = build.cast(call.image(), DType::Float32);
  for (const int64_t size : {1, 0}) {
    const ValueId weights =
        areaWeights(build, build.sizes(data, 3), build.element(call.indices(1), size));
    data = build.transpose(build.add(ops::MatMul{}, {data, weights}), {0, 1, 3, 2});
  }
  return call.imageResult(data);
}

Operands cropAndResize(const Call& call) {
  Translator& build = call.build;
  const bool hasImageIndices = call.inputs.size() > 3;
  const Ints size = call.constant(hasImageIndices ? 3 : 2).toInts();
  require(size.size() == 2, "expected a crop's height and width, found ", size);
  const std::string method = call.attributes.word("method", "bilinear");
  require(isOneOf(method, {"bilinear", "nearest"}), "unknown method ", method);
  const ops::CropAndResize op{size[0], size[1], method == "nearest",
                              call.attributes.number("extrapolation_value", 0)};
  return call.imageResult(
      build.add(op, {build.cast(call.image(), DType::Float32), call.plain(1),
                     hasImageIndices ? build.cast(call.plain(2), DType::Int32) : kNoValue}));
}

// Channels go to or come from blocks of pixels. Done as NHWC, the result lies channels-last.
template <bool kToSpace>
Operands moveBlocks(const Call& call) {
  Translator& build = call.build;
  const int64_t block = call.attributes.count("block_size");
  const ValueId data = build.plain({call.image(), true});
  const ValueId size = build.sizes(data, 1, 3);
  const ValueId newSize =
      build.withNumber(kToSpace ? Function::Mul : Function::Quotient, size, block);
  const ValueId parts =
      kToSpace
          ? build.reshapeTo(data, {build.ints({0, 0, 0, block, block, -1})})
          : build.reshapeTo(data, {build.ints({0}), build.element(newSize, 0), build.ints({block}),
                                   build.element(newSize, 1), build.ints({block, -1})});
  const ValueId result = build.reshapeTo(build.transpose(parts, {0, 1, 3, 2, 4, 5}),
                                         {build.ints({0}), newSize, build.ints({-1})});
  return call.imageResult(build.moved({result}));
}

Operands priorBox(const Call& call) {
  return {{call.build.priorBox(call.attributes, call.image(0), call.image(1))}};
}

Operands detectionOutput(const Call& call) {
  Values inputs{call.plain(0), call.plain(1), call.plain(2)};
  if (call.inputs.size() > 3) inputs.push_back(call.image(3));
  return {{call.build.detectionOutput(call.attributes, inputs)}};
}

constexpr OpKind kImageOps[] = {
    {"AvgPool", "Pooling", pool<ops::Pool::Kind::Average>},
    {"AvgPool3D", "Pooling", pool<ops::Pool::Kind::Average>},
    {"Conv2D", "Convolution", convolution},
    {"Conv2DBackpropInput", "Deconvolution", transposedConvolution},
    {"Conv3D", "Convolution", convolution},
    {"Conv3DBackpropInputV2", "Deconvolution", transposedConvolution},
    {"CropAndResize", "CropAndResize", cropAndResize},
    {"DepthToSpace", "DepthToSpace", moveBlocks<true>},
    {"DepthwiseConv2dNative", "Convolution", depthwiseConvolution},
    {"DetectionOutput", "DetectionOutput", detectionOutput},
    {"FusedBatchNorm", "BatchNorm", batchNorm},
    {"FusedBatchNormV2", "BatchNorm", batchNorm},
    {"FusedBatchNormV3", "BatchNorm", batchNorm},
    {"LRN", "LRN", lrn},
    {"MaxPool", "Pooling", pool<ops::Pool::Kind::Max>},
    {"MaxPool3D", "Pooling", pool<ops::Pool::Kind::Max>},
    {"MaxPoolGrad", "MaxUnpool", unpool},
    {"MaxPoolGradV2", "MaxUnpool", unpool},
    {"MaxPoolV2", "Pooling", pool<ops::Pool::Kind::Max>},
    {"PriorBox", "PriorBox", priorBox},
    {"ResizeArea", "Resize", resizeArea},
    {"ResizeBicubic", "Resize", resize<Resize::Mode::Cubic>},
    {"ResizeBilinear", "Resize", resize<Resize::Mode::Linear>},
    {"ResizeNearestNeighbor", "Resize", resize<Resize::Mode::Nearest>},
    {"SpaceToDepth", "SpaceToDepth", moveBlocks<false>},
};

}  // namespace

std::span<const OpKind> imageOps() { return kImageOps; }

}  // namespace saker::tensorflow
