// The layers of SSD, Faster R-CNN and R-FCN, from their forks of Caffe.
#include "caffe/layers.hpp"

#include <cmath>

#include "graph/ops/detection.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"

namespace saker::caffe {
namespace {

Values priorBox(const Layer& layer) {
  return {layer.build.priorBox(layer.settings, layer.input(0), layer.input(1))};
}

Values detectionOutput(const Layer& layer) {
  return {layer.build.detectionOutput(layer.settings, layer.inputs)};
}

Values roiPooling(const Layer& layer) {
  const ops::RoiPooling op{layer.settings.count("pooled_h"), layer.settings.count("pooled_w"),
                           layer.settings.number("spatial_scale", 1)};
  return {layer.build.add(op, {layer.input(0), layer.input(1)})};
}

ops::PriorBox proposalAnchors(const Settings& settings) {
  const auto stride = static_cast<float>(settings.count("feat_stride", 16));
  const auto base = static_cast<float>(settings.count("base_size", 16));
  ops::PriorBox anchors{.stepX = stride, .stepY = stride, .normalized = false};
  anchors.offsetsX = anchors.offsetsY = {base / 2 / stride};
  require(settings.has("ratio") && settings.has("scale"), "expected a ratio and a scale");
  for (const float ratio : settings.numbers("ratio")) {
    require(ratio > 0, "expected a positive ratio, found ", ratio);
    const float width = std::round(base / std::sqrt(ratio));
    for (const float factor : settings.numbers("scale")) {
      anchors.widths.push_back(factor * width);
      anchors.heights.push_back(factor * std::round(width * ratio));
    }
  }
  return anchors;
}

// Whether each proposal [N,P,1], clipped to the image, has `min_size` times the image's scale.
ValueId isLargeEnough(const Layer& layer, ValueId deltas, ValueId priors) {
  ImportBuilder& build = layer.build;
  const auto both = [&](Function function, ValueId a, ValueId b) {
    return build.apply(function, {a, b});
  };
  const ValueId info = build.reshape(layer.input(2), {-1});
  const ValueId limits = build.withNumber(
      Function::Sub, build.apply(Function::Floor, {build.slice(info, 0, 1, INT64_MIN, -1)}), 1);
  const ValueId corners = build.reshape(build.slice(priors, 1, 0, 1), {-1, 4});
  const ValueId first = build.slice(corners, 1, 0, 2);
  const ValueId size =
      build.withNumber(Function::Add, both(Function::Sub, build.slice(corners, 1, 2, 4), first), 1);
  const ValueId rows = build.reshape(deltas, {0, -1, 4});
  const ValueId shift = build.withNumber(Function::Add, build.slice(rows, 2, 0, 2), 0.5);
  const ValueId centre = both(Function::Add, both(Function::Mul, shift, size), first);
  const ValueId half = both(Function::Mul, build.apply(Function::Exp, {build.slice(rows, 2, 2, 4)}),
                            build.scaled(size, 0.5));
  const auto edge = [&](Function side) {
    return both(Function::Min, build.withNumber(Function::Max, both(side, centre, half), 0),
                limits);
  };
  const ValueId sides = both(Function::Sub, edge(Function::Add), edge(Function::Sub));
  const ValueId least = build.scaled(build.slice(info, 0, 2, 3), layer.settings.number("min_size"));
  return both(Function::LessOrEqual, least,
              build.withNumber(Function::Add, build.reduce(ops::Reduce::Kind::Min, sides, {2}), 1));
}

// From scores, deltas and im_info to regions [R,5] and their scores [R,1].
Values proposal(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  const ops::PriorBox anchors = proposalAnchors(settings);
  const ValueId mapSize = build.sizes(layer.input(0), 2);
  // The first half of the channels are the background's scores.
  const ValueId objectness = build.slice(layer.input(0), 1, std::ssize(anchors.widths), INT64_MAX);
  const ops::DetectionOutput select{.varianceInDeltas = true,
                                    .normalized = false,
                                    .clip = true,
                                    .topK = settings.count("pre_nms_topn", 6000),
                                    .overlapThreshold = settings.number("nms_thresh", 0.7F),
                                    .keepTopK = settings.count("post_nms_topn", 300)};
  const ValueId deltas = build.transpose(layer.input(1), toChannelsLast(4));
  const ValueId priors = build.add(anchors, {mapSize, mapSize});
  ValueId scores = build.transpose(objectness, toChannelsLast(4));
  if (settings.number("min_size", 0) > 0) {
    scores = build.apply(Function::Where,
                         {isLargeEnough(layer, deltas, priors), build.reshape(scores, {0, -1, 1}),
                          build.scalar(DType::Float32, 0)});
  }
  const ValueId detections = build.add(select, {deltas, scores, priors, layer.input(2)});
  const ValueId rows = build.reshape(detections, {-1, ops::kDetectionColumns});
  const auto columns = [&](int first, int count) {
    return build.slice(rows, 1, first, first + count);
  };
  return {build.concat({columns(ops::kImageColumn, 1), columns(ops::kBoxColumn, 4)}, 1),
          columns(ops::kScoreColumn, 1)};
}

// The share [R,bins,size] that each pixel along an axis of the map has in each bin's mean. `column`
// is that of the regions' first coordinate along it.
ValueId sharesInBins(const Layer& layer, ValueId regions, int axis, int column, int64_t bins) {
  ImportBuilder& build = layer.build;
  const auto both = [&](Function function, ValueId a, ValueId b) {
    return build.apply(function, {a, b});
  };
  const auto next = [&](ValueId value) { return build.withNumber(Function::Add, value, 1); };
  const auto rounded = [&](int at) {  // halves go away from 0
    const ValueId given = build.slice(regions, 1, at, at + 1);
    const ValueId size = build.withNumber(Function::Add, build.apply(Function::Abs, {given}), 0.5);
    return both(Function::Mul, build.apply(Function::Sign, {given}),
                build.apply(Function::Floor, {size}));
  };
  const float scale = layer.settings.number("spatial_scale");
  const ValueId start = build.scaled(rounded(column), scale);
  const ValueId length = both(Function::Sub, build.scaled(next(rounded(column + 2)), scale), start);
  const ValueId step =
      build.withNumber(Function::Div, build.withNumber(Function::Max, length, 0.1), bins);
  const ValueId numbers = build.unsqueeze(positionsUpTo(build, build.ints({bins})), {1});
  const auto edge = [&](ValueId bin) {
    return both(Function::Add, both(Function::Mul, bin, step), start);
  };
  const ValueId pixels = positionsUpTo(build, build.sizes(layer.input(0), axis, axis + 1));
  const ValueId inside =
      build.cast(both(Function::And, both(Function::Less, edge(numbers), next(pixels)),
                      both(Function::Less, pixels, edge(next(numbers)))),
                 DType::Float32);
  const ValueId count = build.reduce(ops::Reduce::Kind::Sum, inside, {2});
  return both(Function::Div, inside, build.withNumber(Function::Max, count, 1));
}

// Each bin is the mean of channels of its own. The means are products with the pixels' shares.
Values positionSensitivePooling(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const int64_t outputs = layer.settings.count("output_dim");
  const int64_t bins = layer.settings.count("group_size");
  const ValueId data = layer.input(0);
  const ValueId regions = build.reshape(layer.input(1), {-1, 5, 1});
  const ValueId images = positionsUpTo(build, build.sizes(data, 0, 1));
  const ValueId isOwnImage = build.cast(
      build.apply(Function::Equal, {build.slice(regions, 1, 0, 1), images}), DType::Float32);
  const ValueId rows =
      build.apply(Function::Mul, {build.unsqueeze(sharesInBins(layer, regions, 2, 2, bins), {2}),
                                  build.unsqueeze(isOwnImage, {3})});
  const ValueId columns = build.transpose(sharesInBins(layer, regions, 3, 1, bins), {1, 0, 2});

  // With i and j for a bin's row and column, the data goes from [N,D,i,j,H,W] to [j,W,D*i*N*H].
  const ValueId parts =
      build.reshapeTo(data, {build.ints({0, outputs, bins, bins}), build.sizes(data, 2)});
  const ValueId byColumn = build.reshape(build.transpose(parts, {3, 5, 1, 2, 0, 4}), {0, 0, -1});
  const ValueId alongRows =
      build.reshape(build.add(ops::MatMul{}, {columns, byColumn}), {0, 0, outputs, bins, -1});
  const ValueId terms =
      build.apply(Function::Mul, {alongRows, build.reshape(rows, {0, 1, bins, -1})});
  const ValueId means = build.squeeze(build.reduce(ops::Reduce::Kind::Sum, terms, {4}), {4});
  return {build.transpose(means, {1, 2, 3, 0})};
}

constexpr LayerKind kDetectionLayers[] = {
    {"DetectionOutput", detectionOutput},       {"PriorBox", priorBox},     {"Proposal", proposal},
    {"PSROIPooling", positionSensitivePooling}, {"ROIPooling", roiPooling},
};

}  // namespace

LayerKinds detectionLayers() { return kDetectionLayers; }

}  // namespace saker::caffe
