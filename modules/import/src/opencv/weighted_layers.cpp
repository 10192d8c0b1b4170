// cv::dnn's products, norms and scales.
#include <algorithm>

#include "graph/ops/group_norm.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/recurrent.hpp"
#include "graph/ops/views.hpp"
#include "opencv/layer_types.hpp"

namespace saker::opencv {
namespace {

ValueId asVector(const Layer& layer, ValueId value) {
  return value == kNoValue ? kNoValue : layer.build.reshape(value, {-1});
}

ValueId transposedIf(const Layer& layer, std::string_view key, ValueId value) {
  if (!layer.settings.flag(key)) return value;
  Ints order = identityPermutation(layer.build.rank(value));
  require(order.size() >= 2, "expected a matrix for ", key, ", found ", layer.build.shape(value));
  std::swap(order[order.size() - 2], order.back());
  return layer.build.transpose(value, order);
}

ValueId productOfOperands(const Layer& layer) {
  require(inputOrBlob(layer, 1) != kNoValue, "expected a second input or a blob of weights");
  return layer.build.add(ops::MatMul{}, {transposedIf(layer, "transA", layer.input()),
                                         transposedIf(layer, "transB", inputOrBlob(layer, 1))});
}

Values generalProduct(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const ValueId product = build.scaled(productOfOperands(layer), layer.settings.number("alpha", 1));
  const float beta = layer.settings.number("beta", 1);
  ValueId addend = inputOrBlob(layer, 2);
  if (addend == kNoValue) return {product};
  if (layer.settings.integer("real_ndims_C", -1) == 1) addend = asVector(layer, addend);
  return {build.apply(Function::Add, {product, build.scaled(addend, beta)})};
}

Values innerProductLayer(const Layer& given) {
  require(!given.settings.flag("transpose"), "transpose is unsupported; transpose the blob");
  if (given.blobs.empty() && given.inputs.size() == 2) {
    given.settings.ignore("axis");
    return {productOfOperands(given)};
  }
  Layer layer = with(given, "bias_term", given.settings.flag("bias_term", given.blobs.size() > 1));
  const int64_t outputs = layer.settings.count("num_output");
  const int64_t weights = elementCount(layer.blobShape(0));
  require(weights % outputs == 0, "expected weights for ", outputs, " outputs, found ",
          layer.blobShape(0));
  layer.blobs[0] = layer.build.reshape(layer.blob(0), {outputs, weights / outputs});
  return sameAsInCaffe(layer);
}

// The blobs are the mean and the variance, and last the weights and the bias.
Values batchNormLayer(const Layer& layer) {
  const Settings& settings = layer.settings;
  const bool hasBoth = settings.flag("scale_bias");
  const bool hasWeights = settings.flag("has_weight") || hasBoth;
  const bool hasBias = settings.flag("has_bias") || hasBoth;
  const size_t needed = 2 + (hasWeights ? 1 : 0) + (hasBias ? 1 : 0);
  layer.blob(needed - 1);
  if (needed == 2 && layer.blobs.size() > 2) return sameAsInCaffe(layer);
  ImportBuilder::BatchNorm statistics{.mean = layer.blobVector(0),
                                      .variance = layer.blobVector(1),
                                      .epsilon = settings.number("eps", 1e-5F)};
  require(settings.flag("use_global_stats", true), "expected use_global_stats; use an MVN layer");
  size_t next = layer.blobs.size();
  if (hasBias) statistics.bias = layer.blobVector(--next);
  if (hasWeights) statistics.scale = layer.blobVector(--next);
  return {layer.build.batchNorm(layer.input(), statistics)};
}

// The operand covers the input's axes from `axis` on, or has the input's rank. A Mat has two axes
// at least, so a row or a column is a vector.
ValueId appliedFromAxis(const Layer& layer, Function function, ValueId value, ValueId operand) {
  ImportBuilder& build = layer.build;
  const int axis = layer.axis(1);
  const Shape shape = build.shape(operand);
  if (rankOf(shape) == build.rank(value) && shape.size() > 2) {
    return build.apply(function, {value, operand});
  }
  if (isKnown(shape) && std::ranges::count(shape, 1) + 1 >= std::ssize(shape)) {
    operand = asVector(layer, operand);
  }
  const bool fitsFromAxis = build.rank(operand) <= build.rank(value) - axis;
  return fitsFromAxis ? caffe::applyAtAxis(layer, function, value, operand)
                      : build.apply(function, {value, operand});
}

Values scaleLayer(const Layer& layer) {
  const std::string mode = layer.settings.word("mode", "scale");
  require(mode == "scale", "the mode ", mode, " is unsupported; use a NaryEltwise layer");
  const bool hasBias = layer.settings.flag("bias_term");
  const bool hasWeights = !hasBias || inputOrBlob(layer, 2) != kNoValue;
  require(inputOrBlob(layer, 1) != kNoValue, "expected a second input or a blob of weights");
  ValueId result = layer.input();
  if (hasWeights) result = appliedFromAxis(layer, Function::Mul, result, inputOrBlob(layer, 1));
  if (!hasBias) return {result};
  return {appliedFromAxis(layer, Function::Add, result, inputOrBlob(layer, hasWeights ? 2 : 1))};
}

Values shiftLayer(const Layer& layer) {
  return {appliedFromAxis(with(layer, "axis", 1), Function::Add, layer.input(), layer.blob(0))};
}

Values localResponseNormLayer(const Layer& layer) {
  const Settings& settings = layer.settings;
  const std::string region = settings.word("norm_region", "ACROSS_CHANNELS");
  require(region == "ACROSS_CHANNELS" || region == "WITHIN_CHANNEL",
          "expected the norm_region ACROSS_CHANNELS or WITHIN_CHANNEL, found ", region);
  const auto size = static_cast<double>(settings.count("local_size", 5));
  const double summed = region == "WITHIN_CHANNEL" ? size * size : size;
  const double alpha =
      settings.number("alpha", 1e-4F) * (settings.flag("norm_by_size", true) ? 1 : summed);
  return sameAsInCaffe(with(with(layer, "alpha", alpha), "k", settings.number("bias", 1)));
}

Values normalizeLayer(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  const ValueId x = layer.input();
  const int rank = build.rank(x);
  const int first = normalizeAxis(settings.integer("start_axis", 1), rank);
  const int64_t usualLast = settings.flag("across_spatial", true) ? -1 : first;
  const Ints axes =
      axisRange(first, normalizeAxis(settings.integer("end_axis", usualLast), rank) + 1);
  const float p = settings.number("p", 2);
  require(p > 0 && !axes.empty(), "expected a positive p, and an end_axis from the start_axis on");
  const float epsilon = settings.number("eps", 1e-10F);
  ValueId unit = kNoValue;
  if (p == 2) {
    unit = build.normalizeL2(x, axes, epsilon);
  } else {
    const ValueId powers = build.withNumber(Function::Pow, build.apply(Function::Abs, {x}), p);
    const ValueId sum = build.withNumber(
        Function::Add, build.reduce(ops::Reduce::Kind::Sum, powers, axes), epsilon);
    unit = build.apply(Function::Div, {x, build.withNumber(Function::Pow, sum, 1 / p)});
  }
  return {layer.blobs.empty() ? unit
                              : build.withChannels(Function::Mul, unit, layer.blobVector(0))};
}

Values layerNormLayer(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const int axis = layer.axis(-1);
  const auto shaped = [&](ValueId value) {
    return value == kNoValue ? kNoValue
                             : build.reshapeTo(value, {build.sizes(layer.input(), axis)});
  };
  return {build.add(ops::LayerNorm{axis, layer.settings.number("epsilon", 1e-5F)},
                    {layer.input(), shaped(inputOrBlob(layer, 1)), shaped(inputOrBlob(layer, 2))})};
}

ValueId normedInGroups(const Layer& layer, int64_t groups) {
  require(inputOrBlob(layer, 2) != kNoValue, "expected a scale and a bias, as inputs or blobs");
  return layer.build.add(ops::GroupNorm{groups, layer.settings.number("epsilon", 1e-5F)},
                         {layer.input(), asVector(layer, inputOrBlob(layer, 1)),
                          asVector(layer, inputOrBlob(layer, 2))});
}

Values groupNormLayer(const Layer& layer) {
  return {normedInGroups(layer, layer.settings.count("num_groups"))};
}

Values instanceNormLayer(const Layer& layer) { return {normedInGroups(layer, 0)}; }

// The blobs are Wh [4H,H], Wx [4H,I] and the bias, with the gates in the order input, forget,
// output, cell; then, optionally, the first hidden and cell state. The input is [T,N,...].
Values lstmLayer(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  for (const char* key :
       {"bidirectional", "use_peephole", "use_cell_clip", "produce_cell_output", "layout"}) {
    require(!settings.flag(key), key, " is unsupported");
  }
  require(settings.flag("use_timestamp_dim", true) && !settings.has("activations"),
          "expected use_timestamp_dim, and the usual activations");
  const Shape shape = layer.blobShape(0);
  require(shape.size() == 2 && shape[0] == 4 * shape[1], "expected Wh as [4*H,H], found ", shape);
  const int64_t hidden = shape[1];
  const auto inOnnxOrder = [&](ValueId gates, float addedToForget = 0) {
    const auto gate = [&](int i) { return build.slice(gates, 0, i * hidden, (i + 1) * hidden); };
    return build.concat(
        {gate(0), gate(2), build.withNumber(Function::Add, gate(1), addedToForget), gate(3)}, 0);
  };
  const ValueId steps = build.add(
      ops::MatMul{}, {build.reshape(layer.input(), {0, 0, -1}),
                      build.transpose(inOnnxOrder(layer.blob(1)), {1, 0}),
                      inOnnxOrder(layer.blobVector(2), settings.number("forget_bias", 0))});
  const auto state = [&](size_t blob) {
    return blob < layer.blobs.size() ? build.reshape(layer.blob(blob), {-1, hidden}) : kNoValue;
  };
  using Gate = ops::Recurrent::Activation::Kind;
  const ops::Recurrent op{.cell = ops::Recurrent::Cell::Lstm,
                          .activations = {{Gate::Sigmoid}, {Gate::Tanh}, {Gate::Tanh}},
                          .reverse = settings.flag("reverse")};
  return {build.addMany(
      op, {steps, inOnnxOrder(layer.blob(0)), kNoValue, kNoValue, state(3), state(4)}, 3)[0]};
}

constexpr LayerKind kWeightedLayers[] = {
    {"BatchNorm", batchNormLayer},
    {"Gemm", generalProduct},
    {"GroupNormalization", groupNormLayer},
    {"InnerProduct", innerProductLayer},
    {"InstanceNormalization", instanceNormLayer},
    {"LayerNormalization", layerNormLayer},
    {"LRN", localResponseNormLayer},
    {"LSTM", lstmLayer},
    {"MatMul", generalProduct},
    {"MVN", sameAsInCaffe},
    {"Normalize", normalizeLayer},
    {"NormalizeBBox", normalizeLayer},
    {"Scale", scaleLayer},
    {"Shift", shiftLayer},
};

}  // namespace

LayerKinds weightedLayers() { return kWeightedLayers; }

}  // namespace saker::opencv
