// Converters of convolutions, pools and resizing.
#include "graph/ops/spatial.hpp"

#include <algorithm>

#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/selection.hpp"
#include "onnx/ops/window.hpp"

namespace saker::onnx {
namespace {

using Pool = ops::Pool;
using Resize = ops::Resize;
using Reduction = ops::Reduce::Kind;

std::vector<Value> convolutionInputs(const Call& node) {
  const Value weights = node.input(1);
  const Ints kernel = node.integers("kernel_shape");
  if (const std::optional<Shape> known = weights.knownShape(); known && !kernel.empty()) {
    require(known->size() > 2 && std::ranges::equal(spatialSizes(*known), kernel, mayEqual),
            "the weights ", *known, " do not have the kernel_shape ", kernel);
  }
  return {node.input(0), weights, node.optional(2)};
}

Results conv(const Call& node) { return emit(convolutionOf(node), convolutionInputs(node)); }

Results convTranspose(const Call& node) {
  Shape sizes = node.integers("output_shape");
  // Some exporters list the batch and the channels too.
  if (!sizes.empty() && rankOf(sizes) == node.input(1).knownRank()) {
    sizes.erase(sizes.begin(), sizes.begin() + std::min(2, rankOf(sizes)));
  }
  return emit(ops::ConvTranspose{windowOf(node), node.positive("group", 1),
                                 node.integers("output_padding"), sizes},
              convolutionInputs(node));
}

// A transposed convolution whose weights send column element k to tap k.
Results columnsToImage(const Call& node) {
  const Value columns = node.input(0);
  const Value image = columns.list({node.input(1)});
  const Value block = columns.list({node.input(2)});
  const Window window = windowOf(node);
  const auto listOr = [&](const Ints& given, int64_t otherwise) {
    return columns.ints(given.empty() ? Ints{otherwise} : given);
  };
  const Value before = listOr(window.padsBegin, 0);
  const Value padded = image + before + listOr(window.padsEnd, 0);
  const Value reach = (block - 1) * listOr(window.dilations, 1) + 1;
  const Value positions = (padded - reach) / listOr(window.strides, 1) + 1;

  const Value taps = block.reduce(Reduction::Product, {}, true);
  const Value weights = equal(countTo(taps).unsqueeze({1}), countTo(taps)).cast(columns.type());
  const Value covered =
      emit(ops::ConvTranspose{{window.strides, window.dilations}},
           {columns.reshape({-1, taps, positions}), weights.reshape({taps, 1, block})});
  const Value pads = columns.list(
      {0, 0, (0 - before).expand({image.size(0)}), 0, 0, image + before - covered.shape(2)});
  return emit(ops::Pad{}, {covered, pads})
      .reshape({columns.size(0), columns.size(1) / taps, image});
}

Results averagePool(const Call& node) {
  return emit(poolOf(node, Pool::Kind::Average), node.inputs());
}

Results maxPool(const Call& node) {
  const Value x = node.input(0);
  const Pool pool = poolOf(node, Pool::Kind::Max);
  const Value data = isFloat(x.type()) ? x : x.cast(DType::Float32);
  const Value largest = isEightBit(x.type()) ? emit(pool, {x}) : emit(pool, {data}).cast(x.type());
  if (!node.wants(1)) return largest;
  return {largest, emit(ops::PoolIndices{pool, node.flag("storage_order")}, {data})};
}

// The p-th root of `sum` of the p-th powers.
template <class Sum>
Value lpNorm(const Call& node, Sum&& sum) {
  const double p =
      node.opset() < 2 ? node.number("p", 2) : static_cast<double>(node.positive("p", 2));
  require(p > 0, "expected a p over 0, found ", p);
  const Value powers = combine(Function::Pow, compute(Function::Abs, node.input(0)), p);
  return combine(Function::Pow, sum(powers), 1 / p);
}

Results lpPool(const Call& node) {
  Pool pool = poolOf(node, Pool::Kind::Average);
  pool.countPadding = true;
  return lpNorm(node, [&](const Value& powers) {
    Value average = emit(pool, {powers});
    if (pool.ceilMode && !pool.window.strides.empty()) {
      // Windows that hang over the end must count in full, so the overhang becomes padding.
      const Value sizes = average.shape();
      Window& window = pool.window;
      window.padsEnd.resize(window.strides.size());
      for (size_t i = 0; i < window.strides.size(); ++i) {
        window.padsEnd[i] = std::min<int64_t>(window.padsEnd[i], INT32_MAX) +
                            std::clamp<int64_t>(window.strides[i], 1, INT32_MAX) - 1;
      }
      pool.ceilMode = false;
      average = emit(pool, {powers});
      for (int axis = 2; axis < 2 + rankOf(pool.kernel); ++axis) {
        average = average.slice(axis, 0, sizes.slice(0, axis, axis + 1));
      }
    }
    return average * elementCount(pool.kernel);
  });
}

template <Reduction kind>
Results globalPool(const Call& node) {
  const Value x = node.input(0);
  if (x.knownRank() == 2) return x;
  return x.reduce(kind, {x.axesFrom(2)}, true);
}

Results globalLpPool(const Call& node) {
  return lpNorm(node,
                [](const Value& x) { return x.reduce(Reduction::Sum, {x.axesFrom(2)}, true); });
}

Results maxUnpool(const Call& node) {
  const Value x = node.input(0);
  const Pool pool = poolOf(node, Pool::Kind::Max);
  const Window& window = pool.window;
  Value sizes = x.shape(2) - 1;
  if (!window.strides.empty()) sizes = sizes * x.ints(window.strides);
  if (!window.padsBegin.empty()) sizes = sizes - x.ints(window.padsBegin) - x.ints(window.padsEnd);
  sizes = x.list({x.shape(0, 2), sizes + x.ints(pool.kernel)});

  const Value zeros = x.scalar(0).expand({sizes.reduce(Reduction::Product, {}, true)});
  const Value image =
      emit(ops::ScatterElements{}, {zeros, node.input(1).reshape({-1}), x.reshape({-1})})
          .reshape({sizes});
  if (!node.optional(2)) return image;
  return emit(ops::Pad{}, {image, x.list({sizes * 0, node.input(2) - sizes})});
}

Resize::Mode resizeMode(const Call& node) {
  return node.choice<Resize::Mode>("mode", {{"nearest", Resize::Mode::Nearest},
                                            {"linear", Resize::Mode::Linear},
                                            {"bilinear", Resize::Mode::Linear},
                                            {"cubic", Resize::Mode::Cubic}});
}

// Upsample, and Resize before opset 11.
Results scale(const Call& node) {
  const Value x = node.input(0);
  std::vector<double> listed = node.numbers("scales");
  if (node.has("height_scale")) {
    listed = {1, 1, node.number("height_scale", 1), node.number("width_scale", 1)};
  }
  const Value scales = listed.empty() ? node.input(1) : x.floats(listed);
  const auto resized = [&](const Value& data, Resize::Rounding rounding, const Value& factors) {
    return emit(Resize{resizeMode(node), Resize::Coordinates::Asymmetric, rounding},
                {data, {}, factors});
  };
  const std::vector<double> known = scales.constant().toDoubles();
  const bool onlyGrows = node.opset() < 10 || (!known.empty() && std::ranges::min(known) >= 1);
  if (onlyGrows || resizeMode(node) != Resize::Mode::Nearest) {
    return resized(x, Resize::Rounding::Floor, scales);
  }
  // Opset 10 leaves the rounding open; its test data rounds up along the axes that shrink.
  return resized(resized(x, Resize::Rounding::Ceil, minimum(scales, 1)), Resize::Rounding::Floor,
                 maximum(scales, 1));
}

Results resize(const Call& node) {
  if (node.opset() < 11 && node.inputCount() <= 2) return scale(node);
  using Coordinates = Resize::Coordinates;
  using Rounding = Resize::Rounding;
  using Aspect = Resize::Aspect;
  const Resize op{
      resizeMode(node),
      node.choice<Coordinates>("coordinate_transformation_mode",
                               {{"half_pixel", Coordinates::HalfPixel},
                                {"half_pixel_symmetric", Coordinates::HalfPixelSymmetric},
                                {"pytorch_half_pixel", Coordinates::PytorchHalfPixel},
                                {"align_corners", Coordinates::AlignCorners},
                                {"asymmetric", Coordinates::Asymmetric},
                                {"tf_half_pixel_for_nn", Coordinates::TfHalfPixelForNearest},
                                {"tf_crop_and_resize", Coordinates::TfCropAndResize}}),
      node.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::PreferFloor},
                                             {"round_prefer_ceil", Rounding::PreferCeil},
                                             {"floor", Rounding::Floor},
                                             {"ceil", Rounding::Ceil}}),
      node.choice<Aspect>("keep_aspect_ratio_policy", {{"stretch", Aspect::Stretch},
                                                       {"not_larger", Aspect::NotLarger},
                                                       {"not_smaller", Aspect::NotSmaller}}),
      node.integers("axes"),
      node.number("cubic_coeff_a", -0.75F),
      node.flag("exclude_outside"),
      node.flag("antialias"),
      node.number("extrapolation_value", 0)};
  return emit(op, node.inputs());
}

constexpr std::string_view kUpTo3d = "1 to 3 spatial axes.";

constexpr OpRow kSpatialRows[] = {
    {"AveragePool", 1, averagePool, kUpTo3d},
    {"Col2Im", 18, columnsToImage, "Floats; 1 to 3 spatial axes."},
    {"Conv", 1, conv, kUpTo3d},
    {"ConvTranspose", 1, convTranspose, kUpTo3d},
    {"GlobalAveragePool", 1, globalPool<Reduction::Mean>},
    {"GlobalLpPool", 1, globalLpPool},
    {"GlobalMaxPool", 1, globalPool<Reduction::Max>},
    {"LpPool", 1, lpPool, kUpTo3d},
    {"MaxPool", 1, maxPool, kUpTo3d},
    {"MaxUnpool", 9, maxUnpool},
    {"Resize", 10, resize},
    {"Upsample", 1, scale},
};

}  // namespace

Pool poolOf(const Call& node, Pool::Kind kind) {
  require(node.has("kernel_shape"), "the attribute 'kernel_shape' is missing");
  // VALID fixes the output size whatever the rounding mode.
  const bool ceilMode = node.flag("ceil_mode") && node.word("auto_pad") != "VALID";
  return {kind, node.integers("kernel_shape"), windowOf(node), ceilMode,
          node.flag("count_include_pad")};
}

Window windowOf(const Call& node) {
  Window window{node.integers("strides"), node.integers("dilations")};
  window.autoPad = node.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::Explicit},
                                                     {"VALID", AutoPad::Explicit},
                                                     {"SAME_UPPER", AutoPad::SameUpper},
                                                     {"SAME_LOWER", AutoPad::SameLower}});
  if (node.word("auto_pad", "NOTSET") != "NOTSET") return window;
  const Ints pads = node.integers("pads");
  require(pads.size() % 2 == 0, "expected two pads for each axis, found ", pads.size());
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  window.padsBegin.assign(pads.begin(), middle);
  window.padsEnd.assign(middle, pads.end());
  return window;
}

OpRows spatialOps() { return kSpatialRows; }

}  // namespace saker::onnx
