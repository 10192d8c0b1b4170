// Caffe's layers in terms of ops.
#include "caffe/layers.hpp"

#include <algorithm>
#include <cmath>

#include "core/letters.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"

namespace saker::caffe {

ValueId Layer::input(size_t index) const {
  require(index < inputs.size(), "expected ", index + 1,
          handBuiltType.empty() ? " bottoms" : " inputs", ", found ", inputs.size());
  return inputs[index];
}

int Layer::axis(int64_t fallback) const {
  return normalizeAxis(settings.integer("axis", fallback), build.rank(input()));
}

ValueId Layer::blob(size_t index) const {
  require(index < blobs.size(), "expected ", index + 1, " blobs of weights",
          handBuiltType.empty() ? " under this name in the .caffemodel" : "", ", found ",
          blobs.size());
  return blobs[index];
}

ValueId Layer::blobVector(size_t index) const {
  const Shape shape = blobShape(index);
  return shape.size() == 1 ? blob(index) : build.reshape(blob(index), {elementCount(shape)});
}

Ints perAxis(const Layer& layer, std::string_view key, std::string_view stem,
             std::optional<int64_t> fallback) {
  const Settings& settings = layer.settings;
  const std::string height = text(stem, "_h");
  const std::string width = text(stem, "_w");
  Ints values = settings.integers(key);
  if (settings.has(height) || settings.has(width)) {
    return {settings.integer(height, fallback), settings.integer(width, fallback)};
  }
  const int axes = std::max(layer.build.rank(layer.input()) - 2, 0);
  if (values.size() <= 1) values.assign(axes, settings.integer(key, fallback));
  return values;
}

ValueId applyAtAxis(const Layer& layer, Function function, ValueId value, ValueId operand) {
  ImportBuilder& build = layer.build;
  const Ints added = axisRange(build.rank(operand), build.rank(value) - layer.axis(1));
  return build.apply(function, {value, build.unsqueeze(operand, added)});
}

ValueId positionsUpTo(ImportBuilder& build, ValueId count) {
  const ValueId end = build.cast(build.reshape(count, {}), DType::Float32);
  return build.add(ops::Range{},
                   {build.scalar(DType::Float32, 0), end, build.scalar(DType::Float32, 1)});
}

namespace {

using Kind = ops::Reduce::Kind;

Window windowOf(const Layer& layer) {
  const Ints pads = perAxis(layer, "pad", "pad", 0);
  return {perAxis(layer, "stride", "stride", 1), perAxis(layer, "dilation", "dilation", 1), pads,
          pads};
}

// Surplus weights show that the two files do not belong together.
void requireBlobs(const Layer& layer, size_t most) {
  require(layer.blobs.size() <= most, "expected ", most,
          " blobs of weights under this name in the .caffemodel, found ", layer.blobs.size());
}

ValueId optionalBias(const Layer& layer) {
  const bool hasBias = layer.settings.flag("bias_term", true);
  requireBlobs(layer, hasBias ? 2 : 1);
  return hasBias ? layer.blobVector(1) : kNoValue;
}

// `outputs` is how many output channels the weights make.
ValueId checkedKernels(const Layer& layer, int64_t outputs) {
  const Shape shape = layer.blobShape(0);
  const Ints kernel = perAxis(layer, "kernel_size", "kernel", {});
  require(outputs == layer.settings.count("num_output") && spatialSizes(shape) == kernel,
          "expected weights for ", layer.settings.count("num_output"), " outputs and the kernel ",
          kernel, ", found ", shape);
  return layer.blob(0);
}

int64_t kernelsSize(const Layer& layer, size_t axis) {
  const Shape shape = layer.blobShape(0);
  require(shape.size() >= 3, "expected kernels, found weights of ", shape);
  return shape[axis];
}

// The same weights serve each bottom.
Values convolveEach(const Layer& layer, const Op& op, int64_t outputs) {
  require(layer.axis(1) == 1, "expected the channels on axis 1, found ", layer.axis(1));
  const ValueId kernels = checkedKernels(layer, outputs);
  const ValueId bias = optionalBias(layer);
  Values tops;
  for (const ValueId input : layer.inputs)
    tops.push_back(layer.build.add(op, {input, kernels, bias}));
  return tops;
}

Values convolution(const Layer& layer) {
  const int64_t outputs = kernelsSize(layer, 0);
  return convolveEach(layer, ops::Conv{windowOf(layer), layer.settings.count("group", 1)}, outputs);
}

Values depthwiseConvolution(const Layer& layer) {
  const int64_t outputs = kernelsSize(layer, 0);
  return convolveEach(layer, ops::Conv{windowOf(layer), layer.settings.count("group", outputs)},
                      outputs);
}

Values deconvolution(const Layer& layer) {
  const ops::ConvTranspose op{windowOf(layer), layer.settings.count("group", 1)};
  return convolveEach(layer, op, elementCount({kernelsSize(layer, 1), op.groups}));
}

// Puts `sizes` in place of the axes [first, end).
ValueId reshapeAxes(const Layer& layer, int first, int end, const Shape& sizes) {
  ImportBuilder& build = layer.build;
  Shape head(first, 0);
  head.insert(head.end(), sizes.begin(), sizes.end());
  if (end == build.rank(layer.input())) return build.reshape(layer.input(), head);
  return build.reshapeTo(layer.input(), {build.ints(head), build.sizes(layer.input(), end)});
}

Values innerProduct(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const int64_t outputs = layer.settings.count("num_output");
  const int64_t inputs = elementCount(layer.blobShape(0)) / outputs;
  const bool transposed = layer.settings.flag("transpose");
  const Shape wanted = transposed ? Shape{inputs, outputs} : Shape{outputs, inputs};
  const Shape found = layer.blobShape(0);  // older files have leading axes of size 1
  require(found.size() >= 2 && std::equal(wanted.begin(), wanted.end(), found.end() - 2),
          "expected weights for ", outputs, " outputs, found ", found);
  const ValueId matrix = found == wanted ? layer.blob(0) : build.reshape(layer.blob(0), wanted);
  const ValueId rows = reshapeAxes(layer, layer.axis(1), build.rank(layer.input()), {-1});
  return {build.add(ops::MatMul{}, {rows, transposed ? matrix : build.transpose(matrix, {1, 0}),
                                    optionalBias(layer)})};
}

Values pooling(const Layer& layer) {
  const Settings& settings = layer.settings;
  const std::string method = settings.word("pool", "MAX");
  const bool isMax = method == "MAX" || method == "0";
  require(isMax || method == "AVE" || method == "1", "expected the pool MAX or AVE, found ",
          method);
  const std::string rounding = settings.word("round_mode", "CEIL");
  const bool roundsUp = rounding == "CEIL" || rounding == "0";
  require(roundsUp || rounding == "FLOOR" || rounding == "1",
          "expected the round_mode CEIL or FLOOR, found ", rounding);
  const bool ceilMode = settings.flag("ceil_mode", roundsUp);
  const Window window = windowOf(layer);
  if (settings.flag("global_pooling")) {
    for (const char* key : {"kernel_size", "kernel_h", "kernel_w"}) settings.ignore(key);
    const Ints axes = axisRange(2, layer.build.rank(layer.input()));
    return {layer.build.reduce(isMax ? Kind::Max : Kind::Mean, layer.input(), axes)};
  }
  const ops::Pool op{.kind = isMax ? ops::Pool::Kind::Max : ops::Pool::Kind::Average,
                     .kernel = perAxis(layer, "kernel_size", "kernel", {}),
                     .window = window,
                     .ceilMode = ceilMode,
                     .countPadding = true};
  Values tops{layer.build.add(op, {layer.input()})};
  if (isMax && layer.outputCount > 1)
    tops.push_back(placesOfMaxima(layer.build, op, layer.input()));
  return tops;
}

template <Function kFunction>
Values unary(const Layer& layer) {
  return {layer.build.apply(kFunction, {layer.input()})};
}

Values relu(const Layer& layer) {
  const float slope = layer.settings.number("negative_slope", 0);
  return {
      layer.build.apply(slope == 0 ? Function::Relu : Function::LeakyRelu, {layer.input()}, slope)};
}

Values relu6(const Layer& layer) {
  return {layer.build.apply(Function::Clip, {layer.input()}, 0, 6)};
}

Values clip(const Layer& layer) {
  return {layer.build.apply(Function::Clip, {layer.input()}, layer.settings.number("min"),
                            layer.settings.number("max"))};
}

Values elu(const Layer& layer) {
  return {layer.build.apply(Function::Elu, {layer.input()}, layer.settings.number("alpha", 1))};
}

Values swish(const Layer& layer) {
  const float beta = layer.settings.number("beta", 1);
  if (beta == 1) return unary<Function::Silu>(layer);
  const ValueId gate =
      layer.build.apply(Function::Sigmoid, {layer.build.scaled(layer.input(), beta)});
  return {layer.build.apply(Function::Mul, {layer.input(), gate})};
}

Values prelu(const Layer& layer) {
  return {layer.build.withChannels(Function::PRelu, layer.input(), layer.blobVector(0))};
}

ValueId scaledAndShifted(const Layer& layer) {
  const ValueId scaled = layer.build.scaled(layer.input(), layer.settings.number("scale", 1));
  const float shift = layer.settings.number("shift", 0);
  return shift == 0 ? scaled : layer.build.withNumber(Function::Add, scaled, shift);
}

Values power(const Layer& layer) {
  const float exponent = layer.settings.number("power", 1);
  const ValueId base = scaledAndShifted(layer);
  return {exponent == 1 ? base : layer.build.withNumber(Function::Pow, base, exponent)};
}

// A base of -1 stands for e.
double logOfBase(const Layer& layer) {
  const float base = layer.settings.number("base", -1);
  require(base == -1 || base > 0, "expected a positive base or -1, found ", base);
  return base == -1 ? 1 : std::log(base);
}

Values exponential(const Layer& layer) {
  ImportBuilder& build = layer.build;
  return {build.apply(Function::Exp, {build.scaled(scaledAndShifted(layer), logOfBase(layer))})};
}

Values logarithm(const Layer& layer) {
  ImportBuilder& build = layer.build;
  return {
      build.scaled(build.apply(Function::Log, {scaledAndShifted(layer)}), 1 / logOfBase(layer))};
}

Values dropout(const Layer& layer) {
  // Faster R-CNN's fork can leave the scaling to inference.
  const bool scales = !layer.settings.flag("scale_train", true);
  const float kept = scales ? 1 - layer.settings.number("dropout_ratio", 0.5F) : 1;
  return {layer.build.scaled(layer.input(), kept)};
}

Values batchNorm(const Layer& layer) {
  ImportBuilder& build = layer.build;
  ImportBuilder::BatchNorm statistics{.epsilon = layer.settings.number("eps", 1e-5F)};
  if (layer.settings.flag("use_global_stats", true)) {
    // The statistics are sums, and the third blob says of how much.
    const ValueId total = build.reshape(layer.blob(2), {1});
    const ValueId factor =
        build.apply(Function::Where, {build.withNumber(Function::Equal, total, 0), total,
                                      build.apply(Function::Reciprocal, {total})});
    statistics.mean = build.apply(Function::Mul, {layer.blobVector(0), factor});
    statistics.variance = build.apply(Function::Mul, {layer.blobVector(1), factor});
  }
  if (layer.settings.flag("scale_bias")) {
    statistics.scale = layer.blobVector(3);
    statistics.bias = layer.blobVector(4);
  }
  return {build.batchNorm(layer.input(), statistics)};
}

ValueId blobOperand(const Layer& layer, size_t index) {
  return layer.settings.integer("num_axes", 1) == 1 && layer.inputs.size() == 1
             ? layer.blobVector(index)
             : layer.blob(index);
}

Values scale(const Layer& layer) {
  const bool learned = layer.inputs.size() == 1;
  const ValueId product = applyAtAxis(layer, Function::Mul, layer.input(),
                                      learned ? blobOperand(layer, 0) : layer.input(1));
  const bool hasBias = layer.settings.flag("bias_term");
  requireBlobs(layer, (learned ? 1 : 0) + (hasBias ? 1 : 0));
  if (!hasBias) return {product};
  return {applyAtAxis(layer, Function::Add, product, blobOperand(layer, learned ? 1 : 0))};
}

Values bias(const Layer& layer) {
  const ValueId operand = layer.inputs.size() == 1 ? blobOperand(layer, 0) : layer.input(1);
  return {applyAtAxis(layer, Function::Add, layer.input(), operand)};
}

Values axpy(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Ints added = axisRange(build.rank(layer.input(0)), build.rank(layer.input(1)));
  const ValueId product =
      build.apply(Function::Mul, {build.unsqueeze(layer.input(0), added), layer.input(1)});
  return {build.apply(Function::Add, {product, layer.input(2)})};
}

Function operationOf(const Layer& layer) {
  const std::string name = layer.settings.word("operation", "SUM");
  if (name == "PROD" || name == "0") return Function::Mul;
  if (name == "MAX" || name == "2") return Function::Max;
  require(name == "SUM" || name == "1", "expected the operation PROD, SUM or MAX, found ", name);
  return Function::Add;
}

Values eltwise(const Layer& layer) {
  std::vector<float> factors = layer.settings.numbers("coeff");
  if (factors.empty()) factors.assign(layer.inputs.size(), 1);
  require(factors.size() == layer.inputs.size() && !factors.empty(),
          "expected a coeff for each of ", layer.inputs.size(), " bottoms, found ", factors.size());
  const Function operation = operationOf(layer);
  ValueId result = layer.build.scaled(layer.input(), factors[0]);
  for (size_t i = 1; i < factors.size(); ++i) {
    result = layer.build.apply(operation, {result, layer.build.scaled(layer.input(i), factors[i])});
  }
  return {result};
}

Values softmax(const Layer& layer) {
  return {layer.build.add(ops::Softmax{layer.axis(1)}, {layer.input()})};
}

Values lrn(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  const ValueId data = layer.input();
  const ops::Lrn op{settings.count("local_size", 5), settings.number("alpha", 1),
                    settings.number("beta", 0.75F), settings.number("k", 1)};
  require(op.size % 2 == 1, "expected an odd local_size, found ", op.size);
  const std::string region = settings.word("norm_region", "ACROSS_CHANNELS");
  if (region == "ACROSS_CHANNELS" || region == "0") return {build.add(op, {data})};
  require(region == "WITHIN_CHANNEL" || region == "1",
          "expected the norm_region ACROSS_CHANNELS or WITHIN_CHANNEL, found ", region);
  const Ints pads(2, op.size / 2);
  const ops::Pool average{.kind = ops::Pool::Kind::Average,
                          .kernel = {op.size, op.size},
                          .window = {.padsBegin = pads, .padsEnd = pads},
                          .countPadding = true};
  // Alpha goes in first, which keeps the squares within the range of half.
  const ValueId squares = build.apply(Function::Mul, {build.scaled(data, op.alpha), data});
  const ValueId base =
      build.withNumber(Function::Add, build.add(average, {squares}), settings.number("bias", 1));
  return {build.apply(Function::Mul, {data, build.withNumber(Function::Pow, base, -op.beta)})};
}

Values normalize(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const int end = layer.settings.flag("across_spatial", true) ? build.rank(layer.input()) : 2;
  const ValueId unit =
      build.normalizeL2(layer.input(), axisRange(1, end), layer.settings.number("eps", 1e-10F));
  return {build.withChannels(Function::Mul, unit, layer.blobVector(0))};
}

Values meanVarianceNorm(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const int first = layer.settings.flag("across_channels") ? 1 : 2;
  const float epsilon = layer.settings.number("eps", 1e-9F);
  const Ints axes = axisRange(first, build.rank(layer.input()));
  const ValueId centered =
      build.apply(Function::Sub, {layer.input(), build.reduce(Kind::Mean, layer.input(), axes)});
  if (!layer.settings.flag("normalize_variance", true)) return {centered};
  // Unlike in a layer norm, epsilon is added to the deviation and not to the variance.
  const ValueId variance =
      build.reduce(Kind::Mean, build.apply(Function::Mul, {centered, centered}), axes);
  const ValueId deviation = build.apply(Function::Sqrt, {variance});
  return {
      build.apply(Function::Div, {centered, build.withNumber(Function::Add, deviation, epsilon)})};
}

Values concat(const Layer& layer) {
  return {layer.build.concat(layer.inputs, layer.axis(layer.settings.integer("concat_dim", 1)))};
}

Values split(const Layer& layer) {
  Values copies(layer.outputCount, layer.input());
  return copies;
}

Values slice(const Layer& layer) {
  const int axis = layer.axis(layer.settings.integer("slice_dim", 1));
  Ints ends = layer.settings.integers("slice_point");
  if (ends.empty())
    return layer.build.addMany(ops::Split{axis}, {layer.input()}, layer.outputCount);
  ends.push_back(INT64_MAX);
  Values parts;
  int64_t start = 0;
  for (const int64_t end : ends) {
    require(end > start, "expected rising slice points, found ", end, " after ", start);
    parts.push_back(layer.build.slice(layer.input(), axis, start, end));
    start = end;
  }
  return parts;
}

Values crop(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Ints axes = axisRange(layer.axis(2), build.rank(layer.input()));
  Ints offsets = layer.settings.integers("offset");
  if (offsets.size() <= 1) offsets.assign(axes.size(), layer.settings.integer("offset", 0));
  const ValueId starts = build.ints(offsets);
  const ValueId wanted = build.sizes(layer.input(1), axes.front());
  const ValueId ends = build.apply(Function::Add, {starts, wanted});
  const ValueId cut = build.add(ops::Slice{}, {layer.input(), starts, ends, build.ints(axes)});
  // A slice stops at the edge. This fails where it had to.
  return {build.reshapeTo(cut, {build.ints(Ints(axes.front(), 0)), wanted})};
}

Values flatten(const Layer& layer) {
  const int last =
      normalizeAxis(layer.settings.integer("end_axis", -1), layer.build.rank(layer.input()));
  return {reshapeAxes(layer, layer.axis(1), last + 1, {-1})};
}

Values reshape(const Layer& layer) {
  const int rank = layer.build.rank(layer.input());
  const int first = normalizeAxis(layer.settings.integer("axis", 0), rank + 1);
  const int64_t axes = layer.settings.integer("num_axes", -1);
  require(axes >= -1 && axes <= rank - first, "expected num_axes of at most ", rank - first,
          ", found ", axes);
  const std::vector<const Settings*> shape = layer.settings.groups("shape");
  require(shape.size() == 1, "expected one shape, found ", shape.size());
  const int end = axes == -1 ? rank : first + static_cast<int>(axes);
  return {reshapeAxes(layer, first, end, shape[0]->integers("dim"))};
}

Values permute(const Layer& layer) {
  Ints order = layer.settings.integers("order");
  for (const int64_t axis : identityPermutation(layer.build.rank(layer.input()))) {
    if (std::ranges::find(order, axis) == order.end()) order.push_back(axis);
  }
  return {layer.build.transpose(layer.input(), order)};
}

Values shuffleChannel(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const ValueId data = layer.input();
  const ValueId groups = build.reshapeTo(
      data, {build.ints({0, layer.settings.count("group", 1), -1}), build.sizes(data, 2)});
  return {build.reshapeTo(build.transpose(groups, {0, 2, 1, 3, 4}), {build.sizes(data)})};
}

Values tile(const Layer& layer) {
  Ints repeats(layer.build.rank(layer.input()), 1);
  repeats[layer.axis(1)] = layer.settings.count("tiles");
  return {layer.build.tile(layer.input(), layer.build.ints(repeats))};
}

// cv::dnn has another name for the stride than the forks for YOLO.
Values reorg(const Layer& layer) {
  const Settings& settings = layer.settings;
  const int64_t stride = settings.count("stride", settings.count("reorg_stride", 2));
  return {settings.flag("reverse") ? layer.build.depthToSpace(layer.input(), stride, true)
                                   : layer.build.reorg(layer.input(), stride)};
}

Values silence(const Layer& /*layer*/) { return {}; }

constexpr LayerKind kLayerKinds[] = {
    {"AbsVal", unary<Function::Abs>},
    {"Axpy", axpy},
    {"BatchNorm", batchNorm},
    {"Bias", bias},
    {"BNLL", unary<Function::Softplus>},
    {"Clip", clip},
    {"Concat", concat},
    {"Convolution", convolution},
    {"ConvolutionDepthwise", depthwiseConvolution},
    {"Crop", crop},
    {"Deconvolution", deconvolution},
    {"DepthwiseConvolution", depthwiseConvolution},
    {"Dropout", dropout},
    {"Eltwise", eltwise},
    {"ELU", elu},
    {"Exp", exponential},
    {"Flatten", flatten},
    {"InnerProduct", innerProduct},
    {"Log", logarithm},
    {"LRN", lrn},
    {"MVN", meanVarianceNorm},
    {"Normalize", normalize},
    {"Permute", permute},
    {"Pooling", pooling},
    {"Power", power},
    {"PReLU", prelu},
    {"ReLU", relu},
    {"ReLU6", relu6},
    {"Reorg", reorg},
    {"Reshape", reshape},
    {"Scale", scale},
    {"ShuffleChannel", shuffleChannel},
    {"Sigmoid", unary<Function::Sigmoid>},
    {"Silence", silence},
    {"Slice", slice},
    {"Softmax", softmax},
    {"Split", split},
    {"Swish", swish},
    {"TanH", unary<Function::Tanh>},
    {"Tile", tile},
};

}  // namespace

const LayerKind* findLayerKind(std::string_view type) {
  std::string letters = inLowerCase(std::string(type));
  std::erase(letters, '_');
  for (const LayerKinds kinds :
       {LayerKinds(kLayerKinds), detectionLayers(), flowLayers(), resizingLayers()}) {
    for (const LayerKind& kind : kinds) {
      if (inLowerCase(std::string(kind.type)) == letters) return &kind;
    }
  }
  return nullptr;
}

}  // namespace saker::caffe
