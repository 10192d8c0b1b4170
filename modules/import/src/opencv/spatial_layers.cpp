// cv::dnn's layers that slide a window, resize, or work on boxes.
#include <algorithm>

#include "graph/ops/detection.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "opencv/layer_types.hpp"

namespace saker::opencv {
namespace {

using caffe::perAxis;

Window slidingWindow(const Layer& layer) {
  const Settings& settings = layer.settings;
  Window window{perAxis(layer, "stride", "stride", 1), perAxis(layer, "dilation", "dilation", 1)};
  if (const std::string mode = upperCaseWord(layer, "pad_mode", ""); !mode.empty()) {
    require(mode == "SAME" || mode == "VALID", "expected the pad_mode SAME or VALID, found ", mode);
    if (mode == "SAME") window.autoPad = AutoPad::SameUpper;
  } else if (settings.has("pad_t") || settings.has("pad_l")) {
    window.padsBegin = {settings.integer("pad_t"), settings.integer("pad_l")};
    window.padsEnd = {settings.integer("pad_b"), settings.integer("pad_r")};
  } else {
    const Ints pads = perAxis(layer, "pad", "pad", 0);
    const bool hasEnds = pads.size() == 2 * window.strides.size();
    const auto middle = hasEnds ? pads.begin() + std::ssize(pads) / 2 : pads.end();
    window.padsBegin = {pads.begin(), middle};
    window.padsEnd = hasEnds ? Ints(middle, pads.end()) : pads;
  }
  return window;
}

// The kernels say what they are, so the settings that repeat that are only checked.
ValueId kernelsOfLayer(const Layer& layer) {
  const ValueId kernels = layer.inputs.size() > 1 ? layer.input(1) : layer.blob(0);
  const Shape shape = layer.build.shape(kernels);
  require(shape.size() >= 3, "expected kernels of 3 axes or more, found ", shape);
  if (layer.settings.has("kernel_size") || layer.settings.has("kernel_h")) {
    const Ints stated = perAxis(layer, "kernel_size", "kernel", {});
    require(std::ranges::equal(stated, spatialSizes(shape), mayEqual),
            "expected weights for the kernel ", stated, ", found ", shape);
  }
  return kernels;
}

ValueId biasOfLayer(const Layer& layer) {
  const ValueId bias = inputOrBlob(layer, 2);
  return bias == kNoValue ? kNoValue : layer.build.reshape(bias, {-1});
}

Values convolutionLayer(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const ValueId kernels = kernelsOfLayer(layer);
  const Shape shape = build.shape(kernels);
  const int64_t outputs = layer.settings.integer("num_output", shape[0]);
  require(mayEqual(outputs, shape[0]), "expected weights for ", outputs, " outputs, found ", shape);
  // cv::dnn takes the groups from the channels, so programs may leave them out.
  const Shape data = build.shape(layer.input());
  const bool tellsGroups = data.size() > 1 && shape[1] > 0 && data[1] >= shape[1];
  const int64_t groups = tellsGroups ? data[1] / shape[1] : layer.settings.count("group", 1);
  return {build.add(ops::Conv{slidingWindow(layer), groups},
                    {layer.input(), kernels, biasOfLayer(layer)})};
}

Values deconvolutionLayer(const Layer& layer) {
  const ValueId kernels = kernelsOfLayer(layer);
  const Shape shape = layer.build.shape(kernels);
  require(isKnown(shape), "expected kernels of a fixed shape, found ", shape);
  const int64_t outputs = layer.settings.count("num_output");
  require(shape[1] > 0 && outputs % shape[1] == 0, "expected weights for ", outputs,
          " outputs, found ", shape);
  ops::ConvTranspose op{slidingWindow(layer), outputs / shape[1], perAxis(layer, "adj", "adj", 0)};
  if (op.window.autoPad == AutoPad::SameUpper) {  // the output is stride * (input - 1) + 1 + adj
    require(op.outputPadding.size() + 2 == shape.size(), "expected an adj for each axis of ",
            shape);
    op.window.autoPad = AutoPad::Explicit;
    for (size_t axis = 0; axis < op.outputPadding.size(); ++axis) {
      const int64_t reach = shape[axis + 2] - 1;
      op.window.padsBegin.push_back(std::max<int64_t>(reach - op.outputPadding[axis], 0) / 2);
      op.window.padsEnd.push_back(reach - op.window.padsBegin.back());
    }
  }
  return {layer.build.add(op, {layer.input(), kernels, biasOfLayer(layer)})};
}

// cv::dnn counts the padding that SAME puts on both sides, but not an odd row at the end.
ValueId averageWithSamePadding(ImportBuilder& build, ops::Pool op, ValueId data) {
  const Ints& strides = op.window.strides;
  require(strides.size() == op.kernel.size(), "expected a stride for each axis of ", op.kernel);
  const ValueId last = build.withNumber(Function::Sub, build.sizes(data, 2), 1);
  const ValueId unused = build.apply(Function::Remainder, {last, build.ints(strides)});
  const ValueId total = build.apply(
      Function::Sub, {build.withNumber(Function::Sub, build.ints(op.kernel), 1), unused});
  const ValueId side =
      build.withNumber(Function::Quotient, build.withNumber(Function::Max, total, 0), 2);
  const ValueId padded = build.add(ops::Pad{}, {data, build.concat({side, side}, 0), kNoValue,
                                                build.ints(axisRange(2, build.rank(data)))});
  op.countPadding = false;
  op.window = {.strides = Ints(strides), .padsBegin = Ints(op.kernel.size(), 0)};
  for (size_t axis = 0; axis < op.kernel.size(); ++axis) {
    const int64_t reach = op.kernel[axis] - 1;
    op.window.padsEnd.push_back(op.window.strides[axis] == 1 ? reach % 2
                                                             : std::min<int64_t>(reach, 1));
  }
  return build.add(op, {padded});
}

Values poolingLayer(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  require(!settings.has("output_dim"), "position-sensitive pooling is unsupported");
  if (settings.has("pooled_w") || settings.has("pooled_h")) return asInCaffe("ROIPooling", layer);
  const std::string method = upperCaseWord(layer, "pool", "MAX");
  require(method == "MAX" || method == "AVE" || method == "SUM",
          "expected the pool max, ave or sum, found ", method);
  const bool isMax = method == "MAX";
  const ValueId data = layer.input();
  if (settings.flag("global_pooling")) {
    const auto summing = method == "SUM" ? ops::Reduce::Kind::Sum : ops::Reduce::Kind::Mean;
    return {build.reduce(isMax ? ops::Reduce::Kind::Max : summing, data,
                         axisRange(2, build.rank(data)))};
  }
  require(method != "SUM", "the pool sum needs global_pooling");
  for (const char* key : {"global_pooling_d", "global_pooling_h", "global_pooling_w"}) {
    require(!settings.flag(key), key, " is unsupported; use a Reduce layer");
  }
  const ops::Pool op{
      .kind = isMax ? ops::Pool::Kind::Max : ops::Pool::Kind::Average,
      .kernel = perAxis(layer, "kernel_size", "kernel", {}),
      .window = slidingWindow(layer),
      .ceilMode = settings.flag("ceil_mode", true) && settings.word("pad_mode", "").empty(),
      .countPadding = settings.flag("ave_pool_padded_area", true)};
  if (!isMax && op.countPadding && op.window.autoPad == AutoPad::SameUpper) {
    return {averageWithSamePadding(build, op, data)};
  }
  Values outputs{build.add(op, {data})};
  if (isMax && layer.outputCount > 1) outputs.push_back(caffe::placesOfMaxima(build, op, data));
  return outputs;
}

Values unpoolingLayer(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  const ValueId data = layer.input();
  ValueId sizes = kNoValue;
  if (layer.inputs.size() > 2) {
    sizes = build.sizes(layer.input(2), 2);
  } else {
    const Ints strides{settings.count("pool_stride_h"), settings.count("pool_stride_w")};
    const Ints rest{settings.count("pool_k_h") - 2 * settings.integer("pool_pad_h") - strides[0],
                    settings.count("pool_k_w") - 2 * settings.integer("pool_pad_w") - strides[1]};
    const ValueId spread = build.apply(Function::Mul, {build.sizes(data, 2), build.ints(strides)});
    sizes = build.apply(Function::Add, {spread, build.ints(rest)});
  }
  return {caffe::unpooled(build, data, layer.input(1), sizes)};
}

// Absent unless the layer zooms.
std::optional<std::vector<float>> zoomOf(const Settings& settings) {
  if (!settings.has("zoom_factor") && !settings.has("zoom_factor_x") &&
      !settings.has("zoom_factor_y")) {
    return std::nullopt;
  }
  const float both = settings.number("zoom_factor", 1);
  return std::vector{settings.number("zoom_factor_y", both),
                     settings.number("zoom_factor_x", both)};
}

// `edge` is 1 where zooming spreads the gaps between the pixels, and not the pixels.
ValueId resized(const Layer& layer, const ops::Resize& op, int edge) {
  ImportBuilder& build = layer.build;
  ValueId sizes = kNoValue;
  const auto zoom = zoomOf(layer.settings);
  if (layer.inputs.size() > 1) {
    sizes = build.sizes(layer.input(1), 2);
  } else if (zoom) {
    const ValueId spans = build.cast(
        build.withNumber(Function::Sub, build.sizes(layer.input(), 2), edge), DType::Float32);
    const ValueId zoomed =
        build.apply(Function::Mul, {spans, build.constant(HostTensor::of<float>({2}, *zoom))});
    sizes = build.withNumber(Function::Add, build.cast(zoomed, DType::Int64), edge);
  } else {
    sizes = build.ints({layer.settings.count("height"), layer.settings.count("width")});
  }
  return build.add(op, {layer.input(), kNoValue, kNoValue, sizes});
}

Values resizeLayer(const Layer& layer) {
  using Coordinates = ops::Resize::Coordinates;
  const std::string method = upperCaseWord(layer, "interpolation");
  require(method == "NEAREST" || method == "BILINEAR" || method == "OPENCV_LINEAR",
          "expected the interpolation nearest, bilinear or opencv_linear, found ", method);
  const bool nearest = method == "NEAREST";
  ops::Resize op{.mode = nearest ? ops::Resize::Mode::Nearest : ops::Resize::Mode::Linear,
                 .coordinates = Coordinates::Asymmetric,
                 .rounding = ops::Resize::Rounding::Floor,
                 .axes = {2, 3}};
  if (layer.settings.flag("half_pixel_centers") || method == "OPENCV_LINEAR") {
    op.coordinates = nearest ? Coordinates::TfHalfPixelForNearest : Coordinates::HalfPixel;
  } else if (layer.settings.flag("align_corners")) {
    op.coordinates = Coordinates::AlignCorners;
    op.rounding = ops::Resize::Rounding::PreferCeil;
  }
  return {resized(layer, op, 0)};
}

Values interpLayer(const Layer& layer) {
  const ops::Resize op{.mode = ops::Resize::Mode::Linear,
                       .coordinates = ops::Resize::Coordinates::AlignCorners,
                       .axes = {2, 3}};
  return {resized(layer, op, 1)};
}

Values cropAndResizeLayer(const Layer& layer) {
  const ops::CropAndResize op{layer.settings.count("height"), layer.settings.count("width")};
  return {layer.build.add(op, {layer.input(0), layer.input(1)})};
}

Values detectionOutputLayer(const Layer& given) {
  Layer layer = given;
  layer.settings.remove("code_type");
  layer.settings.add("code_type", upperCaseWord(given, "code_type", "CORNER"));
  return sameAsInCaffe(layer);
}

// The input is channels-last, and the anchors are the blob.
Values regionLayer(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  require(settings.count("coords", 4) == 4, "expected coords to be 4");
  require(!settings.has("softmax_tree"), "softmax_tree is unsupported");
  require(settings.flag("softmax") != settings.flag("logistic"), "expected softmax or logistic");
  const std::vector<double> anchors = build.constantOf(layer.blob(0)).toDoubles();
  require(std::ssize(anchors) == 2 * settings.count("anchors", 5), "expected 2 values for each of ",
          settings.count("anchors", 5), " anchors in the blob, found ", anchors.size());
  const ops::Region op{.classes = settings.count("classes"),
                       .anchors = {anchors.begin(), anchors.end()},
                       .softmax = settings.flag("softmax"),
                       .activated = settings.flag("new_coords"),
                       .centerScale = settings.number("scale_x_y", 1),
                       .scoreThreshold = settings.number("thresh", 0.2F),
                       .minObjectness = settings.integer("classfix", 0) == -1 ? 0.5F : 0,
                       .overlapThreshold = settings.number("nms_threshold", 0.4F)};
  build.graph().layers.back().weights.clear();  // the op holds them, so they cannot be replaced
  const ValueId data = build.transpose(layer.input(), toChannelsFirst(4));
  return {build.add(op, {data, build.sizes(layer.inputs.size() > 1 ? layer.input(1) : data, 2)})};
}

constexpr LayerKind kSpatialLayers[] = {
    {"Convolution", convolutionLayer},
    {"CropAndResize", cropAndResizeLayer},
    {"Deconvolution", deconvolutionLayer},
    {"DetectionOutput", detectionOutputLayer},
    {"Interp", interpLayer},
    {"MaxUnpool", unpoolingLayer},
    {"Pooling", poolingLayer},
    {"PriorBox", sameAsInCaffe},
    {"Proposal", sameAsInCaffe},
    {"Region", regionLayer},
    {"Resize", resizeLayer},
    {"ROIPooling", sameAsInCaffe},
};

}  // namespace

LayerKinds spatialLayers() { return kSpatialLayers; }

}  // namespace saker::opencv
