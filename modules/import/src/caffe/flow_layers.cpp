// The layers for optical flow, from FlowNet's fork of Caffe.
#include <cmath>

#include "caffe/layers.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/sampling.hpp"

namespace saker::caffe {
namespace {

void requireTwoMaps(const Layer& layer) {
  require(layer.inputs.size() == 2, "expected 2 bottoms, found ", layer.inputs.size());
  for (const ValueId input : layer.inputs) {
    require(layer.build.rank(input) == 4, "expected bottoms of 4 axes, found ",
            layer.build.rank(input));
  }
}

// Without `before` elements at the start of an axis and `after` at its end.
ValueId trimmed(ImportBuilder& build, ValueId value, int axis, int64_t before, int64_t after) {
  return build.slice(value, axis, before, after == 0 ? INT64_MAX : -after);
}

// From [N,H,W,W+reach], the elements (x, x + k * step) of each matrix for k * step up to `reach`.
// Read with rows that are longer by one, a diagonal becomes a column.
ValueId bandOf(ImportBuilder& build, ValueId matrices, int64_t reach, int64_t step) {
  const ValueId rows = build.sizes(matrices, 2, 3);
  const ValueId longer =
      build.add(ops::Pad{}, {build.reshape(matrices, {0, 0, -1}),
                             build.concat({build.ints({0}), rows}, 0), kNoValue, build.ints({2})});
  const ValueId skewed = build.reshapeTo(longer, {build.ints({0, 0}), rows, build.ints({-1})});
  return build.slice(skewed, 3, 0, reach + 1, step);
}

// A channel for each displacement, row by row: the mean product of a patch of the first map and the
// displaced patch of the second. One matrix product gives all the displacements of a row.
Values correlation(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  requireTwoMaps(layer);
  const std::string type = settings.word("correlation_type", "MULTIPLY");
  require(type == "MULTIPLY" || type == "0", "expected the correlation_type MULTIPLY, found ",
          type);
  require(!settings.flag("do_abs"), "do_abs is unsupported");
  const int64_t patch = settings.count("kernel_size");
  require(patch % 2 == 1, "expected an odd kernel_size, found ", patch);
  const int64_t pad = settings.integer("pad", 0);
  const int64_t border = settings.integer("max_displacement");
  constexpr int64_t kFarthest = 1024;
  require(pad >= 0 && border >= 0 && std::max(pad, border) <= kFarthest,
          "expected a pad and a max_displacement from 0 to ", kFarthest, ", found ", pad, " and ",
          border);
  const int64_t step = settings.count("stride_2", 1);
  const int64_t farthest = border / step * step;

  const auto padded = [&](ValueId map, int64_t trim) {
    const ValueId all =
        build.add(ops::Pad{}, {map, build.ints(Ints(4, pad)), kNoValue, build.ints({2, 3})});
    return trimmed(build, all, 3, trim, trim);
  };
  // The division goes in first, which keeps the sums within the range of half.
  const ValueId channels = build.cast(build.sizes(layer.input(0), 1, 2), DType::Float32);
  const ValueId shares = build.apply(Function::Div, {layer.input(0), channels});
  const ValueId first =
      build.transpose(trimmed(build, padded(shares, border), 2, border, border), {0, 2, 3, 1});
  // This fails on another width, which the product would take.
  const ValueId other =
      build.reshapeTo(layer.input(1), {build.ints({0, 0, 0}), build.sizes(layer.input(0), 3)});
  const ValueId second = build.transpose(padded(other, border - farthest), {0, 2, 1, 3});
  Values bands;
  for (int64_t down = -farthest; down <= farthest; down += step) {
    const ValueId products =
        build.add(ops::MatMul{}, {first, trimmed(build, second, 1, border + down, border - down)});
    bands.push_back(bandOf(build, products, 2 * farthest, step));
  }
  const ValueId perPixel = build.transpose(build.concat(bands, 3), toChannelsFirst(4));
  const int64_t stride = settings.count("stride_1", 1);
  if (patch == 1 && stride == 1) return {perPixel};
  return {build.add(ops::Pool{ops::Pool::Kind::Average, {patch, patch}, {{stride, stride}}},
                    {perPixel})};
}

// Each pixel is sampled where the flow [N,2,H,W], as x and y, points.
Values flowWarp(const Layer& layer) {
  ImportBuilder& build = layer.build;
  requireTwoMaps(layer);
  const std::string fill = layer.settings.word("fill_value", "ZERO");
  const bool isZero = fill == "ZERO" || fill == "1";
  require(isZero || fill == "NOT_A_NUMBER" || fill == "2",
          "expected the fill_value ZERO or NOT_A_NUMBER, found ", fill);
  const ValueId image = layer.input(0);
  const ValueId flow = build.reshapeTo(layer.input(1), {build.ints({0, 2}), build.sizes(image, 2)});
  Values coordinates;
  Values conditions;
  for (const int axis : {3, 2}) {
    const ValueId count = build.sizes(image, axis, axis + 1);
    const ValueId size = build.cast(count, DType::Float32);
    const ValueId own = build.unsqueeze(positionsUpTo(build, count), axisRange(1, 4 - axis));
    const ValueId place =
        build.apply(Function::Add, {build.slice(flow, 1, 3 - axis, 4 - axis), own});
    conditions.push_back(
        build.apply(Function::And,
                    {build.apply(Function::LessOrEqual, {build.scalar(DType::Float32, 0), place}),
                     build.apply(Function::Less, {place, size})}));
    const ValueId doubled = build.withNumber(Function::Add, build.scaled(place, 2), 1);
    coordinates.push_back(
        build.withNumber(Function::Sub, build.apply(Function::Div, {doubled, size}), 1));
  }
  const ValueId grid = build.transpose(build.concat(coordinates, 1), toChannelsLast(4));
  const ValueId samples =
      build.add(ops::GridSample{.padding = ops::GridSample::Padding::Border}, {image, grid});
  return {build.apply(Function::Where, {build.apply(Function::And, conditions), samples,
                                        build.scalar(DType::Float32, isZero ? 0 : NAN)})};
}

Values channelNorm(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const ValueId squares = build.apply(Function::Mul, {layer.input(), layer.input()});
  return {build.apply(Function::Sqrt, {build.reduce(ops::Reduce::Kind::Sum, squares, {1})})};
}

// The blobs are the number of batches seen, their mean for each pixel, and that for each channel.
// While that number is under `recompute_mean`, the batch at hand counts too, but is not kept.
ValueId runningMean(const Layer& layer, bool perPixel) {
  ImportBuilder& build = layer.build;
  const double seen = build.constantOf(layer.blob(0)).toScalar();
  const ValueId stored = perPixel ? layer.blob(1) : build.perChannel(layer.blobVector(2), 4);
  if (seen >= static_cast<double>(layer.settings.count("recompute_mean"))) return stored;
  const ValueId own =
      build.reduce(ops::Reduce::Kind::Mean, layer.input(), perPixel ? Ints{0} : Ints{0, 2, 3});
  if (seen == 0) return own;
  return build.apply(Function::Add,
                     {build.scaled(stored, seen / (seen + 1)), build.scaled(own, 1 / (seen + 1))});
}

// With no size to crop to, it augments nothing and only takes a mean off.
Values dataAugmentation(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  require(!settings.has("crop_width") && !settings.has("crop_height"),
          "crop_width and crop_height, which turn the augmentation on, are unsupported");
  require(layer.inputs.size() == 1 && build.rank(layer.input()) == 4,
          "expected one bottom of 4 axes");
  for (const char* key : {"augment_during_test", "max_multiplier"}) settings.ignore(key);
  const bool perPixel = settings.flag("mean_per_pixel", true);
  const std::vector<float> stated = settings.numbers("mean");
  if (settings.integer("recompute_mean", 0) != 0) {
    return {build.apply(Function::Sub, {layer.input(), runningMean(layer, perPixel)})};
  }
  if (stated.size() != 3 || perPixel) return {layer.input()};
  return {build.withChannels(Function::Sub, layer.input(),
                             build.constant(HostTensor::of({3}, stated)))};
}

constexpr LayerKind kFlowLayers[] = {
    {"ChannelNorm", channelNorm},
    {"Correlation", correlation},
    {"DataAugmentation", dataAugmentation},
    {"FlowWarp", flowWarp},
};

}  // namespace

LayerKinds flowLayers() { return kFlowLayers; }

}  // namespace saker::caffe
