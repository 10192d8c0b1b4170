// The compositions that the importers share.
#include "import_builder.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "graph/ops/detection.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"

namespace saker {
namespace {

// Those other than 1, each once, and with `flip` each followed by its inverse.
std::vector<float> aspectRatios(const Settings& settings) {
  std::vector<float> ratios;
  for (const float ratio : settings.numbers("aspect_ratio")) {
    require(ratio > 0, "expected a positive aspect_ratio, found ", ratio);
    const auto isSame = [&](float other) { return std::abs(other - ratio) < 1e-6F; };
    if (isSame(1) || std::ranges::any_of(ratios, isSame)) continue;
    ratios.push_back(ratio);
    if (settings.flag("flip", true)) ratios.push_back(1 / ratio);
  }
  return ratios;
}

void addSsdSizes(const Settings& settings, ops::PriorBox& op) {
  const std::vector<float> smallest = settings.numbers("min_size");
  const std::vector<float> largest = settings.numbers("max_size");
  require(!smallest.empty(), "expected min_size, or width and height");
  require(largest.empty() || largest.size() == smallest.size(), "expected a max_size for each of ",
          smallest.size(), " min_size values, found ", largest.size());
  const auto addSize = [&](float side, float ratio) {
    require(side > 0, "expected a positive min_size and max_size");
    op.widths.push_back(side * std::sqrt(ratio));
    op.heights.push_back(side / std::sqrt(ratio));
  };
  for (size_t i = 0; i < smallest.size(); ++i) {
    addSize(smallest[i], 1);
    if (!largest.empty()) addSize(std::sqrt(smallest[i] * largest[i]), 1);
    for (const float ratio : aspectRatios(settings)) addSize(smallest[i], ratio);
  }
}

ops::DetectionOutput::Coding codingOf(const Settings& settings) {
  const std::string name = settings.word("code_type", "CORNER");
  if (name == "CORNER") return ops::DetectionOutput::Coding::Corner;
  require(name == "CENTER_SIZE", "expected the code_type CORNER or CENTER_SIZE, found ", name);
  return ops::DetectionOutput::Coding::CenterSize;
}

}  // namespace

Ints toChannelsFirst(int rank) {
  require(rank >= 2, "expected a tensor with a batch and channels, found one of rank ", rank);
  Ints order = identityPermutation(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

Ints toChannelsLast(int rank) { return inversePermutation(toChannelsFirst(rank)); }

Ints axisRange(int first, int end) {
  Ints axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

ValueId ImportBuilder::sizes(ValueId value, int64_t first, int64_t end) {
  const ops::ShapeOf op{first, end};
  const std::optional<Shape>& known = info(value).shape;
  return known && isKnown(op.select(*known)) ? ints(op.select(*known)) : add(op, {value});
}

ValueId ImportBuilder::reshapeTo(ValueId value, Values sizeLists) {
  return add(ops::Reshape{}, {value, concat(std::move(sizeLists), 0)});
}

ValueId ImportBuilder::squeeze(ValueId value, const Ints& axes) {
  return axes.empty() ? value : add(ops::Squeeze{}, {value, ints(axes)});
}

ValueId ImportBuilder::unsqueeze(ValueId value, const Ints& axes) {
  return axes.empty() ? value : add(ops::Unsqueeze{}, {value, ints(axes)});
}

ValueId ImportBuilder::reduce(ops::Reduce::Kind kind, ValueId value, const Ints& axes) {
  return axes.empty() ? value : add(ops::Reduce{kind}, {value, ints(axes)});
}

ValueId ImportBuilder::reshapeExactly(ValueId value, Values sizeLists) {
  return add(ops::Reshape{.allowZero = true}, {value, concat(std::move(sizeLists), 0)});
}

// Puts an axis of size 1 in front of each, expands those, and merges the pairs.
ValueId ImportBuilder::tile(ValueId value, ValueId repeats) {
  const ValueId old = sizes(value);
  const ValueId counts = add(ops::Reshape{.allowZero = true}, {repeats, sizes(old)});
  const auto beforeEachSize = [&](ValueId list) {
    return reshape(concat({unsqueeze(list, {1}), unsqueeze(old, {1})}, 1), {-1});
  };
  const ValueId ones = add(ops::Expand{}, {scalar(DType::Int64, 1), sizes(old)});
  const ValueId copies =
      add(ops::Expand{}, {reshapeExactly(value, {beforeEachSize(ones)}), beforeEachSize(counts)});
  return reshapeExactly(copies, {apply(Function::Mul, {old, counts})});
}

ValueId ImportBuilder::depthToSpace(ValueId data, int64_t block, bool depthLast) {
  const ValueId batch = sizes(data, 0, 1);
  const ValueId channels =
      withNumber(Function::Quotient, sizes(data, 1, 2), static_cast<double>(block) * block);
  const ValueId map = sizes(data, 2);
  const ValueId blocks = depthLast
                             ? reshapeExactly(data, {batch, ints({block, block}), channels, map})
                             : reshapeExactly(data, {batch, channels, ints({block, block}), map});
  return reshapeExactly(
      transpose(blocks, depthLast ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3}),
      {batch, channels, withNumber(Function::Mul, map, block)});
}

ValueId ImportBuilder::spaceToDepth(ValueId data, int64_t block) {
  const ValueId height = withNumber(Function::Quotient, sizes(data, 2, 3), block);
  const ValueId width = withNumber(Function::Quotient, sizes(data, 3, 4), block);
  const ValueId blocks =
      reshapeExactly(data, {sizes(data, 0, 2), height, ints({block}), width, ints({block})});
  const ValueId channels =
      withNumber(Function::Mul, sizes(data, 1, 2), static_cast<double>(block) * block);
  return reshapeExactly(transpose(blocks, {0, 3, 5, 1, 2, 4}),
                        {sizes(data, 0, 1), channels, height, width});
}

ValueId ImportBuilder::withNumber(Function function, ValueId value, double number) {
  return apply(function, {value, scalar(type(value), number)});
}

ValueId ImportBuilder::scaled(ValueId value, double factor) {
  return factor == 1 ? value : withNumber(Function::Mul, value, factor);
}

ValueId ImportBuilder::withChannels(Function function, ValueId value, ValueId vector) {
  return apply(function, {value, perChannel(vector, rank(value))});
}

ValueId ImportBuilder::batchNorm(ValueId value, BatchNorm statistics) {
  if (statistics.mean == kNoValue) {
    Ints others = axisRange(2, rank(value));
    others.insert(others.begin(), 0);
    const ValueId mean = reduce(ops::Reduce::Kind::Mean, value, others);
    const ValueId centered = apply(Function::Sub, {value, mean});
    const ValueId squares = apply(Function::Mul, {centered, centered});
    statistics.mean = reshape(mean, {-1});
    statistics.variance = reshape(reduce(ops::Reduce::Kind::Mean, squares, others), {-1});
  }
  const ValueId deviation =
      apply(Function::Sqrt, {withNumber(Function::Add, statistics.variance, statistics.epsilon)});
  const ValueId factor = statistics.scale == kNoValue
                             ? apply(Function::Reciprocal, {deviation})
                             : apply(Function::Div, {statistics.scale, deviation});
  const ValueId bias = statistics.bias == kNoValue ? scalar(type(value), 0) : statistics.bias;
  const ValueId shift =
      apply(Function::Sub, {bias, apply(Function::Mul, {statistics.mean, factor})});
  return withChannels(Function::Add, withChannels(Function::Mul, value, factor), shift);
}

// As an RMS norm, which keeps the sum in float32 where the data is stored as half.
ValueId ImportBuilder::normalizeL2(ValueId value, const Ints& axes, float epsilon) {
  Ints order = identityPermutation(rank(value));
  const auto summed = std::stable_partition(order.begin(), order.end(), [&](int64_t axis) {
    return std::ranges::find(axes, axis) == axes.end();
  });
  const int first = static_cast<int>(summed - order.begin());
  const ValueId moved = transpose(value, order);
  const ValueId count =
      cast(reduce(ops::Reduce::Kind::Product, sizes(moved, first), {0}), type(value));
  const ValueId scale = apply(Function::Reciprocal, {apply(Function::Sqrt, {count})});
  // While the count is unknown, epsilon stands beside the mean instead of the sum.
  const int64_t known = std::max<int64_t>(elementCount(shape(moved), first, rankOf(order)), 1);
  const ops::LayerNorm norm{first, epsilon / static_cast<float>(known), false};
  return transpose(add(norm, {moved, scale}), inversePermutation(order));
}

ValueId ImportBuilder::reorg(ValueId data, int64_t stride, int64_t resultChannels) {
  const ValueId blocks = reshapeTo(
      data, {ints({0, -1}), sizes(data, 2, 3), ints({stride}), sizes(data, 3), ints({stride})});
  const ValueId smaller = withNumber(Function::Quotient, sizes(data, 2), stride);
  return reshapeTo(transpose(blocks, {0, 3, 5, 1, 2, 4}), {ints({0, resultChannels}), smaller});
}

ValueId ImportBuilder::knownToBe(ValueId value, Shape shape) {
  if (info(value).shape) return value;
  graph().values[value].shape = std::move(shape);
  assumesShapes_ = true;
  return value;
}

void ImportBuilder::forgetAssumedShapes() {
  if (!assumesShapes_) return;
  for (const Node& node : graph().nodes) {
    const auto outputs = node.op.infer(graph().infos(node.inputs), node.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) graph().values[node.outputs[i]] = outputs[i];
  }
}

void ImportBuilder::dropUnusedConstants() {
  Graph& graph = this->graph();
  std::vector<bool> used(graph.values.size());
  for (const auto& [name, port] : graph.tensors) used[port.value] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) used[input] = true;
    }
  }
  for (size_t value = 0; value < used.size(); ++value) {
    if (!used[value]) graph.values[value].constant = {};
  }
}

ValueId ImportBuilder::priorBox(const Settings& settings, ValueId features, ValueId image) {
  ops::PriorBox op{.widths = settings.numbers("width"),
                   .heights = settings.numbers("height"),
                   .stepX = settings.number("step_w", settings.number("step", 0)),
                   .stepY = settings.number("step_h", settings.number("step", 0)),
                   .normalized = settings.flag("normalized_bbox", true),
                   .clip = settings.flag("clip", true)};
  if (op.widths.empty()) addSsdSizes(settings, op);
  for (const char* key : {"min_size", "max_size", "aspect_ratio"}) settings.ignore(key);
  if (settings.has("offset_w") || settings.has("offset_h")) {
    op.offsetsX = settings.numbers("offset_w");
    op.offsetsY = settings.numbers("offset_h");
  } else {
    op.offsetsX = op.offsetsY = {settings.number("offset", 0.5F)};
  }
  if (const std::vector<float> given = settings.numbers("variance"); !given.empty()) {
    op.variances = given.size() == 1 ? std::vector<float>(4, given[0]) : given;
  }
  const bool statesSize =
      settings.has("img_size") || settings.has("img_h") || settings.has("img_w");
  const auto side = [&](std::string_view key) {
    return settings.count(settings.has(key) ? key : "img_size");
  };
  return add(op, {sizes(features, 2),
                  statesSize ? ints({side("img_h"), side("img_w")}) : sizes(image, 2)});
}

ValueId ImportBuilder::detectionOutput(const Settings& settings, Values inputs) {
  require(settings.number("eta", 1) == 1, "adaptive suppression is unsupported: expected eta 1");
  const ops::DetectionOutput op{.classes = settings.count("num_classes"),
                                .backgroundClass = settings.integer("background_label_id", 0),
                                .shareLocation = settings.flag("share_location", true),
                                .coding = codingOf(settings),
                                .varianceInDeltas = settings.flag("variance_encoded_in_target"),
                                .deltasYFirst = settings.flag("loc_pred_transposed"),
                                .normalized = settings.flag("normalized_bbox", true),
                                .clip = settings.flag("clip"),
                                .scoreThreshold = settings.number("confidence_threshold", -FLT_MAX),
                                .topK = settings.integer("top_k", -1),
                                .overlapThreshold = settings.number("nms_threshold", 0.3F),
                                .keepTopK = settings.count("keep_top_k")};
  // A fourth input is the image, which gives only its size.
  if (inputs.size() == 4) {
    inputs[3] = op.clip && !op.normalized ? cast(sizes(inputs[3], 2), DType::Float32) : kNoValue;
  }
  return add(op, std::move(inputs));
}

}  // namespace saker
