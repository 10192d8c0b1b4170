// The sections that compute, move and join features, with the layer names that cv::dnn gives them.
#include "darknet/sections.hpp"

#include <algorithm>

#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"

namespace saker::darknet {
namespace {

ImportBuilder::BatchNorm nextStatistics(Network& net, ValueId bias, int64_t channels) {
  ImportBuilder::BatchNorm statistics{
      .scale = net.nextWeights({channels}), .bias = bias, .epsilon = 1e-5F};
  statistics.mean = net.nextWeights({channels});
  statistics.variance = net.nextWeights({channels});
  return statistics;
}

void addBatchNorm(Network& net, const ImportBuilder::BatchNorm& statistics) {
  net.beginNumbered("bn", "BatchNorm");
  net.finish(net.build.batchNorm(net.now.value, statistics),
             {statistics.mean, statistics.variance, statistics.scale, statistics.bias});
}

void batchNorm(Network& net, const Settings& /*settings*/) {
  const int64_t channels = net.now.channels;
  addBatchNorm(net, nextStatistics(net, net.nextWeights({channels}), channels));
}

Ints stridesOf(const Settings& settings) {
  const int64_t stride = settings.count("stride", 1);
  return {settings.count("stride_y", stride), settings.count("stride_x", stride)};
}

// With antialiasing, it is the blur that takes the strides.
Ints ownStrides(const Settings& settings) {
  return settings.flag("antialiasing") ? Ints{1, 1} : stridesOf(settings);
}

// Leaves the nominal size alone once it is too small, which a larger input may mend.
void slideNominal(Features& features, const Window& window, int64_t size) {
  for (size_t axis = 0; axis < features.nominalSize.size(); ++axis) {
    const int64_t room =
        features.nominalSize[axis] + window.padsBegin[axis] + window.padsEnd[axis] - size;
    features.nominalSize[axis] = std::clamp<int64_t>(room / window.strides[axis] + 1, 1, INT32_MAX);
  }
}

void blur(Network& net, const Settings& settings) {
  if (!settings.flag("antialiasing")) return;
  const auto taps = settings.integer("antialiasing") == 2 ? std::vector{0.5F, 0.5F}
                                                          : std::vector{0.25F, 0.5F, 0.25F};
  const int64_t size = std::ssize(taps);
  const HostTensor kernels(DType::Float32, {net.now.channels, 1, size, size});
  const std::span<float> values = kernels.values<float>();
  for (size_t i = 0; i < values.size(); ++i) values[i] = taps[i / size % size] * taps[i % size];
  const Ints pads(2, (size - 1) / 2);
  const Window window{.strides = stridesOf(settings), .padsBegin = pads, .padsEnd = pads};
  net.beginNumbered("blur", "Convolution");
  const ValueId weights = net.build.constant(kernels);
  net.finish(net.build.add(ops::Conv{window, net.now.channels}, {net.now.value, weights}),
             {weights});
  slideNominal(net.now, window, size);
}

Filters nextFilters(Network& net, const Shape& shape, bool normalizes, bool flipped) {
  Filters filters{.bias = net.nextWeights({shape[0]})};
  if (normalizes) filters.statistics = nextStatistics(net, filters.bias, shape[0]);
  filters.kernels = net.build.constant(
      flipped ? net.weights.next(permuted(shape, {1, 2, 3, 0})).transposed({3, 0, 1, 2})
              : net.weights.next(shape));
  return filters;
}

Filters sharedFilters(const Network& net, int64_t reference, const Shape& shape, bool normalizes) {
  const auto found = net.filters.find(net.indexOf(reference));
  require(found != net.filters.end(), "expected a convolution at share_index=", reference);
  const Filters& filters = found->second;
  require(net.build.shape(filters.kernels) == shape, "expected kernels of ", shape,
          " at share_index=", reference, ", found ", net.build.shape(filters.kernels));
  require(filters.statistics.has_value() == normalizes,
          "expected the same batch_normalize at share_index=", reference);
  return filters;
}

void convolution(Network& net, const Settings& settings) {
  const int64_t outputs = settings.count("filters");
  const int64_t size = settings.count("size");
  const int64_t groups = settings.count("groups", 1);
  const int64_t stated = settings.count("dilation", 1);
  const int64_t dilation = size == 1 ? 1 : stated;
  require(net.now.channels % groups == 0, net.now.channels, " channels do not divide into ", groups,
          " groups");
  int64_t padding = settings.integer("padding", 0);
  if (settings.flag("pad")) padding = size / 2;
  require(padding >= 0, "expected a padding of 0 or more, found ", padding);
  const Ints pads(2, elementCount({padding, dilation}));
  const Window window{ownStrides(settings), {dilation, dilation}, pads, pads};

  const bool acrossBatches = settings.flag("cbn");
  const bool normalizes = settings.flag("batch_normalize") || acrossBatches;
  const Shape shape{outputs, net.now.channels / groups, size, size};
  const Filters filters =
      settings.has("share_index")
          ? sharedFilters(net, settings.integer("share_index"), shape, normalizes)
          : nextFilters(net, shape, normalizes, settings.flag("flipped"));
  net.filters[net.index()] = filters;
  net.beginNumbered("conv", "Convolution");
  net.finish(net.build.add(ops::Conv{window, groups}, {net.imageOf(net.now), filters.kernels,
                                                       normalizes ? kNoValue : filters.bias}),
             {filters.kernels, filters.bias});
  if (normalizes) addBatchNorm(net, *filters.statistics);
  net.now.channels = outputs;
  slideNominal(net.now, window, (size - 1) * dilation + 1);
}

// A convolution with other kernels and biases at each position.
void locallyConnected(Network& net, const Settings& settings) {
  ImportBuilder& build = net.build;
  const int64_t outputs = settings.count("filters");
  const int64_t size = settings.count("size");
  const int64_t stride = settings.count("stride", 1);
  const int64_t pad = settings.integer("pad", 0);
  require(pad == 0 || (pad == 1 && size == 3), "expected pad=0, or pad=1 with size=3");
  const Features from = net.now;
  slideNominal(net.now, {{stride, stride}, {}, {pad, pad}, {pad, pad}}, size);
  const auto [height, width] = net.now.nominalSize;
  const int64_t inputs = elementCount({from.channels, size, size});
  const ValueId bias = net.nextWeights({outputs, height, width});
  const ValueId kernels = net.nextWeights({height * width, outputs, inputs});

  net.beginNumbered("local", "LocallyConnected");
  const ValueId data =
      build.reshape(from.value, {0, from.channels, 1, from.nominalSize[0], from.nominalSize[1]});
  const ValueId padded =
      build.add(ops::Pad{}, {data, build.ints({0, 0, 0, pad, pad, 0, 0, 0, pad, pad})});
  Values taps;
  for (int64_t y = 0; y < size; ++y) {
    const ValueId rows = build.slice(padded, 3, y, y + (height - 1) * stride + 1, stride);
    for (int64_t x = 0; x < size; ++x) {
      taps.push_back(build.slice(rows, 4, x, x + (width - 1) * stride + 1, stride));
    }
  }
  const ValueId patches = build.reshape(build.concat(taps, 2), {0, inputs, height * width});
  const ValueId sums = build.add(
      ops::MatMul{}, {build.transpose(patches, {2, 0, 1}), build.transpose(kernels, {0, 2, 1})});
  const ValueId map = build.reshape(build.transpose(sums, {1, 2, 0}), {0, outputs, height, width});
  net.finish(build.apply(Function::Add, {map, bias}), {kernels, bias});
  net.now.channels = outputs;
}

void connected(Network& net, const Settings& settings) {
  ImportBuilder& build = net.build;
  Features& now = net.now;
  const int64_t outputs = settings.count("output");
  const int64_t inputs = elementCount({now.channels, now.nominalSize[0], now.nominalSize[1]});
  const bool normalizes = settings.flag("batch_normalize");
  const ValueId bias = net.nextWeights({outputs});
  const ValueId matrix = net.nextWeights({outputs, inputs});
  net.beginNumbered("FullyConnected", "InnerProduct");
  const ValueId rows = build.add(ops::Flatten{}, {now.value});
  net.finish(build.add(ops::MatMul{},
                       {rows, build.transpose(matrix, {1, 0}), normalizes ? kNoValue : bias}),
             {matrix, bias});
  if (normalizes) addBatchNorm(net, nextStatistics(net, bias, outputs));
  now.channels = outputs;
  now.nominalSize = {1, 1};
}

void addPool(Network& net, const Settings& settings, ops::Pool::Kind kind, const Ints& strides) {
  const int64_t size = settings.count("size", settings.count("stride", 1));
  const int64_t padding = settings.integer("padding", size - 1);
  settings.ignore("pad");  // as Darknet does
  const Window window{.strides = strides,
                      .padsBegin = Ints(2, padding / 2),
                      .padsEnd = Ints(2, padding - padding / 2)};
  net.beginNumbered("pool", "Pooling");
  net.finish(net.build.add(ops::Pool{kind, {size, size}, window}, {net.now.value}));
  slideNominal(net.now, window, size);
}

// Output channel k is the largest of the channels k, k + out_channels, and so on.
void maxOverChannels(Network& net, const Settings& settings) {
  ImportBuilder& build = net.build;
  const int64_t outputs = settings.count("out_channels", 1);
  require(net.now.channels % outputs == 0, "expected channels in multiples of ", outputs,
          ", found ", net.now.channels);
  require(!settings.flag("antialiasing"), "maxpool_depth with antialiasing is unsupported");
  for (const char* key : {"size", "stride", "stride_x", "stride_y", "pad", "padding"}) {
    settings.ignore(key);
  }
  net.beginNumbered("pool", "Reduce");
  const ValueId groups =
      build.reshapeTo(net.now.value, {build.ints({0, -1, outputs}), build.sizes(net.now.value, 2)});
  net.finish(build.squeeze(build.reduce(ops::Reduce::Kind::Max, groups, {1}), {1}));
  net.now.channels = outputs;
}

void maxPool(Network& net, const Settings& settings) {
  if (settings.flag("maxpool_depth")) return maxOverChannels(net, settings);
  settings.ignore("out_channels");
  addPool(net, settings, ops::Pool::Kind::Max, ownStrides(settings));
}

void localAveragePool(Network& net, const Settings& settings) {
  addPool(net, settings, ops::Pool::Kind::Average, stridesOf(settings));
}

void averagePool(Network& net, const Settings& /*settings*/) {
  net.beginNumbered("avgpool", "Pooling");
  net.finish(net.build.reduce(ops::Reduce::Kind::Mean, net.now.value, {2, 3}));
  net.now.nominalSize = {1, 1};
}

void identity(Network& net, const Settings& /*settings*/) {
  net.beginNumbered("identity", "Identity");
  net.finish(net.now.value);
}

// At inference it takes the middle, and maps [0,1] to [-1,1].
void crop(Network& net, const Settings& settings) {
  ImportBuilder& build = net.build;
  for (const char* key : {"flip", "saturation", "exposure", "shift"}) settings.ignore(key);
  const Ints size{settings.count("crop_height"), settings.count("crop_width")};
  net.beginNumbered("crop", "Slice");
  const ValueId spare =
      build.apply(Function::Sub, {build.sizes(net.now.value, 2), build.ints(size)});
  const ValueId starts = build.withNumber(Function::Quotient, spare, 2);
  const ValueId ends = build.apply(Function::Add, {starts, build.ints(size)});
  const ValueId cut = build.add(ops::Slice{}, {net.now.value, starts, ends, build.ints({2, 3})});
  // A slice stops at the edge. This fails where it had to.
  net.finish(build.reshape(cut, {0, 0, size[0], size[1]}));
  net.now.nominalSize = {size[0], size[1]};
  if (settings.flag("noadjust")) return;
  net.begin(text("adjust_crop_", net.index() + 1), "Scale");
  net.finish(build.withNumber(Function::Sub, build.scaled(net.now.value, 2), 1));
}

void route(Network& net, const Settings& settings) {
  const Ints sources = settings.integers("layers");
  const int64_t groups = settings.count("groups", 1);
  const int64_t group = settings.integer("group_id", 0);
  require(!sources.empty(), "'layers' is missing");
  require(group >= 0 && group < groups, "expected a group_id under ", groups, ", found ", group);
  if (sources.size() > 1) {
    net.beginNumbered("concat", "Concat");
  } else {
    net.beginNumbered(groups > 1 ? "slice" : "identity", groups > 1 ? "Slice" : "Identity");
  }
  Values parts;
  for (const int64_t source : sources) {
    const Features from = net.read(source);
    require(from.channels % groups == 0, from.channels, " channels do not divide into ", groups,
            " groups");
    const int64_t taken = from.channels / groups;
    parts.push_back(groups == 1
                        ? from.value
                        : net.build.slice(from.value, 1, group * taken, (group + 1) * taken));
    net.now.channels += taken;
    net.now.nominalSize = from.nominalSize;
  }
  require(net.now.channels <= INT32_MAX, "found ", net.now.channels, " channels, too many");
  net.finish(parts.size() == 1 ? parts.front() : net.build.concat(parts, 1));
}

// A row for each of a shortcut's terms, with a weight for all channels or for each.
ValueId nextTermWeights(Network& net, const Settings& settings, int64_t terms) {
  const std::string type = settings.word("weights_type", "none");
  if (type == "none") return kNoValue;
  require(type == "per_feature" || type == "per_layer" || type == "per_channel",
          "expected the weights_type none, per_feature, per_layer or per_channel, found ", type);
  return net.nextWeights({terms, type == "per_channel" ? net.now.channels : 1});
}

ValueId normalizedOverTerms(ImportBuilder& build, const Settings& settings, ValueId weights) {
  const std::string method = settings.word("weights_normalization", "none");
  if (method == "none") return weights;
  require(method == "relu" || method == "avg_relu" || method == "softmax",
          "expected the weights_normalization none, relu, avg_relu or softmax, found ", method);
  const ValueId largest = build.reduce(ops::Reduce::Kind::Max, weights, {0});
  const ValueId parts =
      method == "softmax"
          ? build.apply(Function::Exp, {build.apply(Function::Sub, {weights, largest})})
          : build.apply(Function::Relu, {weights});
  const ValueId sum = build.reduce(ops::Reduce::Kind::Sum, parts, {0});
  return build.apply(Function::Div, {parts, build.withNumber(Function::Add, sum, 1e-4)});
}

// With the channels and the size of `to`. Darknet's ResNets skip over the pixels of a larger map.
ValueId fittedTo(ImportBuilder& build, const Features& from, const Features& to) {
  ValueId term = from.value;
  if (const int64_t step = from.nominalSize[1] / std::max<int64_t>(to.nominalSize[1], 1);
      step > 1) {
    const ValueId ends = build.withNumber(Function::Mul, build.sizes(to.value, 2), step);
    term = build.add(ops::Slice{}, {term, build.ints({0, 0}), ends, build.ints({2, 3}),
                                    build.ints({step, step})});
  }
  if (from.channels != to.channels) {
    const ValueId pads = build.ints({0, to.channels - from.channels});
    term = build.add(ops::Pad{}, {term, pads, kNoValue, build.ints({1})});
  }
  // This fails on a smaller map, which the sum would broadcast.
  const bool isAlike =
      from.nominalSize == to.nominalSize && build.rank(term) == build.rank(to.value);
  return isAlike ? term : build.reshapeTo(term, {build.sizes(to.value)});
}

void shortcut(Network& net, const Settings& settings) {
  ImportBuilder& build = net.build;
  const Ints sources = settings.integers("from");
  require(!sources.empty(), "'from' is missing");
  net.beginNumbered("shortcut", "Eltwise");
  const ValueId stored = nextTermWeights(net, settings, std::ssize(sources) + 1);
  const ValueId weights =
      stored == kNoValue ? stored : normalizedOverTerms(build, settings, stored);
  const auto weighted = [&](ValueId term, int64_t row, const char* factor) {
    term = build.scaled(term, settings.number(factor, 1));
    if (weights == kNoValue) return term;
    return build.withChannels(Function::Mul, term, build.slice(weights, 0, row, row + 1));
  };
  ValueId sum = weighted(net.now.value, 0, "alpha");
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    const ValueId term = fittedTo(build, net.read(sources[i]), net.now);
    sum = build.apply(Function::Add, {sum, weighted(term, i + 1, "beta")});
  }
  net.finish(sum, {stored});
}

void multiply(Network& net, const Settings& settings) {
  const Features from = net.read(settings.integer("from"));
  const bool isImage = net.build.rank(from.value) == 4;
  net.finish(
      net.build.apply(Function::Mul, {from.value, isImage ? net.imageOf(net.now) : net.now.value}));
  net.now.channels = std::max(net.now.channels, from.channels);
  net.now.nominalSize = from.nominalSize;
}

void scaleChannels(Network& net, const Settings& settings) {
  require(!settings.flag("scale_wh") || net.now.channels == 1,
          "expected one channel of factors for scale_wh=1, found ", net.now.channels);
  net.beginNumbered("scale_channels", "Scale");
  multiply(net, settings);
}

void spatialAttention(Network& net, const Settings& settings) {
  net.beginNumbered("sam", "Eltwise");
  multiply(net, settings);
}

void growNominal(Features& features, int64_t factor) {
  for (int64_t& size : features.nominalSize) size = std::min<int64_t>(size * factor, INT32_MAX);
}

void upsample(Network& net, const Settings& settings) {
  ImportBuilder& build = net.build;
  const int64_t factor = settings.count("stride", 2);
  net.beginNumbered("upsample", "Resize");
  const ops::Resize nearest{.coordinates = ops::Resize::Coordinates::Asymmetric,
                            .rounding = ops::Resize::Rounding::Floor,
                            .axes = {2, 3}};
  const ValueId scales =
      build.constant(HostTensor::ofInts({factor, factor}).converted(DType::Float32));
  net.finish(build.scaled(build.add(nearest, {net.imageOf(net.now), kNoValue, scales}),
                          settings.number("scale", 1)));
  growNominal(net.now, factor);
}

void gatherBlocks(Features& features, int64_t stride) {
  features.channels = elementCount({features.channels, stride, stride});
  for (int64_t& size : features.nominalSize) size /= stride;
}

void reorg(Network& net, const Settings& settings) {
  const int64_t stride = settings.count("stride", 1);
  require(net.now.channels % (stride * stride) == 0, "expected channels in multiples of ",
          stride * stride, ", found ", net.now.channels);
  net.beginNumbered("reorg", "Reorg");
  if (settings.flag("reverse")) {
    net.now.channels /= stride * stride;
    growNominal(net.now, stride);
    return net.finish(net.build.depthToSpace(net.now.value, stride, true));
  }
  gatherBlocks(net.now, stride);
  net.finish(net.build.reorg(net.now.value, stride, net.now.channels));
}

void spaceToDepth(Network& net, const Settings& settings) {
  require(!settings.flag("reverse"), "reverse=1 is unsupported");
  const int64_t stride = settings.count("stride", 1);
  net.beginNumbered("reorg3d", "SpaceToDepth");
  gatherBlocks(net.now, stride);
  net.finish(net.build.spaceToDepth(net.now.value, stride));
}

constexpr SectionKind kFeatureSections[] = {
    {"activation", identity},
    {"avg", averagePool},
    {"avgpool", averagePool},
    {"batchnorm", batchNorm},
    {"conn", connected, "logistic"},
    {"connected", connected, "logistic"},
    {"contrastive", identity},
    {"conv", convolution, "logistic", blur},
    {"convolutional", convolution, "logistic", blur},
    {"cost", identity},
    {"crop", crop},
    {"dropout", identity},
    {"empty", identity},
    {"local", locallyConnected, "logistic"},
    {"local_avg", localAveragePool},
    {"local_avgpool", localAveragePool},
    {"max", maxPool, "linear", blur},
    {"maxpool", maxPool, "linear", blur},
    {"reorg", reorg},
    {"reorg3d", spaceToDepth},
    {"route", route},
    {"sam", spatialAttention},
    {"scale_channels", scaleChannels},
    {"shortcut", shortcut},
    {"silence", identity},
    {"upsample", upsample},
};

}  // namespace

std::span<const SectionKind> featureSections() { return kFeatureSections; }

}  // namespace saker::darknet
