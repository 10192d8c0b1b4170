// The layers that change a map's size, from the forks of DeepLab, FlowNet, SegNet and YOLO.
#include "caffe/layers.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/views.hpp"

namespace saker::caffe {

ValueId placesOfMaxima(ImportBuilder& build, const ops::Pool& pool, ValueId data) {
  const ValueId plane = build.reduce(ops::Reduce::Kind::Product, build.sizes(data, 2), {0});
  const ValueId offsets = build.add(ops::PoolIndices{pool}, {data});
  return build.cast(build.apply(Function::Remainder, {offsets, plane}), DType::Float32);
}

ValueId unpooled(ImportBuilder& build, ValueId data, ValueId places, ValueId sizes) {
  const ValueId planes = build.concat(
      {build.sizes(data, 0, 2), build.reduce(ops::Reduce::Kind::Product, sizes, {0})}, 0);
  const ValueId zeros = build.add(ops::Expand{}, {build.scalar(DType::Float32, 0), planes});
  const ValueId indices = build.cast(build.reshape(places, {0, 0, -1}), DType::Int64);
  const ValueId filled =
      build.add(ops::ScatterElements{2},
                {build.reshapeTo(zeros, {planes}), indices, build.reshape(data, {0, 0, -1})});
  return build.reshapeTo(filled, {build.ints({0, 0}), sizes});
}

namespace {

using ops::Resize;

ValueId resizedTo(ImportBuilder& build, Resize op, ValueId data, ValueId sizes) {
  require(build.rank(data) == 4, "expected a bottom of 4 axes, found ", build.rank(data));
  op.axes = {2, 3};
  return build.add(op, {data, kNoValue, kNoValue, sizes});
}

ValueId stretchedTo(ImportBuilder& build, ValueId data, ValueId sizes) {
  return resizedTo(build, {Resize::Mode::Linear, Resize::Coordinates::AlignCorners}, data, sizes);
}

// A second bottom's size, or else the stated one. kNoValue if there is neither.
ValueId givenSize(const Layer& layer) {
  const Settings& settings = layer.settings;
  require(layer.inputs.size() <= 2, "expected 1 or 2 bottoms, found ", layer.inputs.size());
  const bool isStated = settings.integer("height", 0) != 0 || settings.integer("width", 0) != 0;
  if (layer.inputs.size() == 2) {
    require(!isStated, "expected either a second bottom or a height and a width, found both");
    return layer.build.sizes(layer.input(1), 2);
  }
  return isStated ? layer.build.ints({settings.count("height"), settings.count("width")})
                  : kNoValue;
}

// The factors act on the gaps between the pixels.
Values interp(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  const int64_t before = settings.integer("pad_beg", 0);
  const int64_t after = settings.integer("pad_end", 0);
  require(before <= 0 && after <= 0, "expected a pad_beg and a pad_end of 0 or less, found ",
          before, " and ", after);
  ValueId data = layer.input();
  if (before != 0 || after != 0) {
    data = build.add(ops::Pad{}, {data, build.ints({before, before, after, after}), kNoValue,
                                  build.ints({2, 3})});
  }
  const int64_t shrink = settings.count("shrink_factor", 1);
  const int64_t zoom = settings.count("zoom_factor", 1);
  const int factors =
      (settings.has("shrink_factor") ? 1 : 0) + (settings.has("zoom_factor") ? 1 : 0);
  ValueId sizes = givenSize(layer);
  require(factors > 0 || sizes != kNoValue,
          "expected a zoom_factor, a shrink_factor, a height and a width, or a second bottom");
  require(factors == 0 || layer.inputs.size() == 1, "expected no factor beside a second bottom");
  // As in DeepLab's, one factor comes before a stated size, and two come after it.
  if (factors == 1 || sizes == kNoValue) {
    const ValueId gaps = build.withNumber(Function::Sub, build.sizes(data, 2), 1);
    sizes = build.withNumber(
        Function::Add, build.scaled(build.withNumber(Function::Quotient, gaps, shrink), zoom), 1);
  }
  return {stretchedTo(build, data, sizes)};
}

Resize::Mode resamplingOf(const Settings& settings) {
  const std::string type = settings.word("type", "LINEAR");
  if (type == "NEAREST" || type == "1") return Resize::Mode::Nearest;
  if (type == "LINEAR" || type == "2") return Resize::Mode::Linear;
  require(type == "CUBIC" || type == "3", "expected the type NEAREST, LINEAR or CUBIC, found ",
          type);
  return Resize::Mode::Cubic;
}

// FlowNet's samples at the pixels' centres, where cv::dnn takes their corners.
Values resample(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Resize::Mode mode = resamplingOf(layer.settings);
  const bool antialias = layer.settings.flag("antialias", true);
  const Resize op{
      .mode = mode,
      .rounding = Resize::Rounding::PreferCeil,
      .cubicCoefficient = -0.5F,
      .excludeOutside = mode == Resize::Mode::Cubic || (antialias && mode == Resize::Mode::Linear),
      .antialias = antialias && mode != Resize::Mode::Nearest};
  const float factor = layer.settings.number("factor", 1);
  ValueId sizes = givenSize(layer);
  if (sizes == kNoValue) {
    require(layer.settings.has("factor") && factor > 0,
            "expected a positive factor, a height and a width, or a second bottom");
    const ValueId old = build.cast(build.sizes(layer.input(), 2), DType::Float32);
    sizes = build.cast(build.scaled(old, factor), DType::Int64);
  } else {
    require(factor == 1, "expected the factor 1 beside a given size, found ", factor);
  }
  return {resizedTo(build, op, layer.input(), sizes)};
}

// The largest height and width of the bottoms, or a larger one that the settings ask for.
ValueId commonSize(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  ValueId largest = build.sizes(layer.input(), 2);
  for (const ValueId input : layer.inputs) {
    largest = build.apply(Function::Max, {largest, build.sizes(input, 2)});
  }
  ValueId wanted =
      build.ints({settings.integer("top_height", 0), settings.integer("top_width", 0)});
  if (settings.integer("size_divisible_by", 0) != 0) {
    const int64_t unit = settings.count("size_divisible_by");
    const ValueId beyond = build.withNumber(Function::Add, largest, unit - 1);
    wanted = build.scaled(build.withNumber(Function::Quotient, beyond, unit), unit);
  }
  const ValueId leastGrowth =
      build.reduce(ops::Reduce::Kind::Min, build.apply(Function::Sub, {wanted, largest}), {0});
  return build.apply(Function::Where,
                     {build.withNumber(Function::LessOrEqual, leastGrowth, 0), largest, wanted});
}

Values accum(const Layer& layer) {
  ImportBuilder& build = layer.build;
  Values parts = layer.inputs;
  ValueId sizes = commonSize(layer);
  if (layer.settings.flag("have_reference")) {
    require(parts.size() >= 2, "expected a bottom and a reference, found ", parts.size(),
            " bottoms");
    sizes = build.sizes(parts.back(), 2);
    parts.pop_back();
  }
  for (ValueId& part : parts) part = stretchedTo(build, part, sizes);
  return {build.concat(parts, 1)};
}

// With a pooling's mask it is SegNet's unpooling, and else YOLO's repetition of each pixel.
Values upsample(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Settings& settings = layer.settings;
  const ValueId old = build.sizes(layer.input(), 2);
  if (layer.inputs.size() == 1) {
    const Resize op{.coordinates = Resize::Coordinates::Asymmetric,
                    .rounding = Resize::Rounding::Floor};
    return {resizedTo(build, op, layer.input(), build.scaled(old, settings.count("scale")))};
  }
  const int64_t scale = settings.count("scale", 2);
  const Ints factors{settings.count("scale_h", scale), settings.count("scale_w", scale)};
  const Ints surplus{settings.flag("pad_out_h") ? 1 : 0, settings.flag("pad_out_w") ? 1 : 0};
  const ValueId sizes =
      settings.has("upsample_h") || settings.has("upsample_w")
          ? build.ints({settings.count("upsample_h"), settings.count("upsample_w")})
          : build.apply(Function::Sub, {build.apply(Function::Mul, {old, build.ints(factors)}),
                                        build.ints(surplus)});
  return {unpooled(build, layer.input(0), layer.input(1), sizes)};
}

constexpr LayerKind kResizingLayers[] = {
    {"Accum", accum},
    {"Interp", interp},
    {"Resample", resample},
    {"Upsample", upsample},
};

}  // namespace

LayerKinds resizingLayers() { return kResizingLayers; }

}  // namespace saker::caffe
