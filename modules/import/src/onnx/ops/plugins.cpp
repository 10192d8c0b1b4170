// Converters of the plugins in exports for TensorRT and by MMDeploy, but for suppression.
#include <algorithm>
#include <cmath>

#include "graph/ops/group_norm.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/two_stage.hpp"
#include "onnx/ops/expansions.hpp"

namespace saker::onnx {
namespace {

// The versions of a plugin spell some attributes in several ways.
int64_t groupsNamed(const Call& node, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find_if(names, [&](auto name) { return node.has(name); });
  return found == names.end() ? 1 : node.positive(*found);
}

// The inputs are the data, the offsets, the mask if it is modulated, the weights and a bias.
template <bool modulated>
Results deformablePlugin(const Call& node) {
  const auto perAxis = [&](std::string_view name) {
    Ints list = node.integers(name);
    if (list.size() == 1) return Ints(2, list[0]);
    if (list.size() != 4) return list;
    require(list[0] == list[1] && list[2] == list[3], "expected the same ", name,
            " on both sides, found ", list);
    return Ints{list[0], list[2]};
  };
  Window window{perAxis("stride"), perAxis("dilation")};
  window.padsBegin = window.padsEnd = perAxis("padding");
  node.find("bias");  // the inputs say whether there is one
  const size_t weights = modulated ? 3 : 2;
  return DeformableConv{{window, groupsNamed(node, {"groups", "group"})},
                        groupsNamed(node, {"deform_groups", "deformable_group"}),
                        node.input(weights),
                        node.input(1),
                        modulated ? node.input(2) : Value(),
                        node.optional(weights + 1)}
      .of(node.input(0));
}

// Inputs: the cells of all levels [B,S,H,D]; each level's height and width [L,2] and first cell
// [L]; places [B,Q,H,L,P,2], as fractions with x first; their weights [B,Q,H,L,P].
template <bool mergesHeads>
Results deformableAttention(const Call& node) {
  const int64_t levels =
      std::max({node.size(1, 0), node.size(2, 0), node.size(3, 3), node.size(4, 3)});
  require(levels > 0, "the number of levels is needed, but the model does not declare it; run ",
          "ONNX's shape inference on the file");
  const Value cells = node.input(0);
  const Value maps = cells.size(0) * cells.size(2);
  const Value sizes = node.input(1).cast(DType::Int64).reshape({levels, 2});
  const Value starts = node.input(2).cast(DType::Int64).reshape({levels});
  const Value queries = node.input(3).size(1);
  const Value grids = (node.input(3) * 2 - 1).transpose({0, 2, 1, 3, 4, 5});
  const Value weights = node.input(4).transpose({0, 2, 1, 3, 4});

  Value sum;
  for (int64_t level = 0; level < levels; ++level) {
    const auto own = [&](const Value& all, int64_t axis) {
      return all.slice(axis, level, level + 1);
    };
    const Value size = own(sizes, 0).reshape({2});
    const Value first = own(starts, 0);
    const Value map = cells.slice(1, first, first + size.slice(0, 0, 1) * size.slice(0, 1, 2))
                          .transpose({0, 2, 3, 1})
                          .reshape({maps, cells.size(3), size});
    const Value samples =
        emit(ops::GridSample{}, {map, own(grids, 3).reshape({maps, queries, -1, 2})});
    const Value weighted = samples * own(weights, 3).reshape({maps, 1, queries, -1});
    sum = sum ? sum + weighted : weighted;
  }
  const Value y = sum.reduce(ops::Reduce::Kind::Sum, {3}, false)
                      .reshape({cells.size(0), cells.shape(2, 4), queries})
                      .transpose({0, 3, 1, 2});
  return mergesHeads ? y.reshape({y.shape(0, 2), -1}) : y;
}

ops::RoiAlign alignmentOf(const Call& node, float scale) {
  return {node.positive("output_height"), node.positive("output_width"),
          node.integer("sampling_ratio", 0), scale, node.flag("aligned", true)};
}

// The regions are rows of image, x1, y1, x2, y2.
Results alignRegions(const Call& node) {
  require(node.word("mode", "avg") == "avg", "only the mode avg is supported");
  const Value regions = node.input(1);
  return emit(alignmentOf(node, node.number("spatial_scale", 1)),
              {node.input(0), regions.slice(1, 1, 5),
               regions.slice(1, 0, 1).squeeze({1}).cast(DType::Int64)});
}

// A region goes one level up each time its side doubles from `finest_scale`.
Results alignOverLevels(const Call& node) {
  require(node.integer("pool_mode", 1) == 1, "only averaging, the pool_mode 1, is supported");
  ops::PyramidRoiAlign op;
  for (const double stride : node.numbers("featmap_strides")) {
    op.levels.push_back(alignmentOf(node, static_cast<float>(1 / stride)));
  }
  Value regions = node.input(0);
  const Value first = regions.slice(1, 1, 3);
  const Value last = regions.slice(1, 3, 5);
  const Value sides = last - first;
  const Value side =
      compute(Function::Sqrt, maximum(sides.slice(1, 0, 1) * sides.slice(1, 1, 2), 0));
  const Value multiple = side.squeeze({1}) / node.positive("finest_scale", 56) + 1e-6;
  Value level = less(multiple, 0).cast(DType::Int32);
  for (int above = 1; above < std::ssize(op.levels); ++above) {
    level = level + atMost(std::ldexp(1, above), multiple).cast(DType::Int32);
  }
  if (const float factor = node.number("roi_scale_factor", -1); factor > 0 && factor != 1) {
    const Value growth = (sides + 1) * ((factor - 1) / 2);
    regions = concat({regions.slice(1, 0, 1), first - growth, last + growth}, 1);
  }
  std::vector<Value> inputs = node.inputs();
  inputs[0] = level;
  inputs.insert(inputs.begin(), regions);
  return emit(op, inputs);
}

// The modes have PyTorch's numbers.
Results gridSampler(const Call& node) {
  using Mode = ops::GridSample::Mode;
  using Padding = ops::GridSample::Padding;
  const auto numberOf = [&](std::string_view name) {
    const int64_t number = node.integer(name, 0);
    require(number >= 0 && number <= 2, "expected 0, 1 or 2 as ", name, ", found ", number);
    return number;
  };
  constexpr Mode kModes[] = {Mode::Linear, Mode::Nearest, Mode::Cubic};
  constexpr Padding kPaddings[] = {Padding::Zeros, Padding::Border, Padding::Reflection};
  return emit(ops::GridSample{kModes[numberOf("interpolation_mode")],
                              kPaddings[numberOf("padding_mode")], node.flag("align_corners")},
              node.inputs());
}

Results instanceNormPlugin(const Call& node) {
  return emit(ops::GroupNorm{0, node.number("epsilon", 1e-5F)}, node.inputs());
}

Results bicubic(const Call& node) {
  using Resize = ops::Resize;
  std::vector<double> scales = node.numbers("scale_factor");
  require(scales.size() == 1 || scales.size() == 2,
          "expected a scale_factor of one or two numbers");
  scales = {1, 1, scales.front(), scales.back()};
  const Value x = node.input(0);
  return emit(
      Resize{Resize::Mode::Cubic, node.flag("align_corners") ? Resize::Coordinates::AlignCorners
                                                             : Resize::Coordinates::HalfPixel},
      {x, {}, x.floats(scales)});
}

// Along the indices' last axis; those before it are batch axes.
Results gatherTop(const Call& node) {
  return emit(ops::GatherND{node.rank(1) - 1}, {node.input(0), node.input(1).unsqueeze({-1})});
}

// Inputs 1 and 2 are as long as the map is high and wide.
Results gridPriors(const Call& node) {
  const auto shifts = [&](size_t input, std::string_view stride,
                          const std::vector<double>& columns) {
    const Value steps = countTo(node.input(input).size(0)) * node.positive(stride);
    return steps.cast(DType::Float32).reshape({-1, 1, 1}) * steps.floats(columns);
  };
  const Value rows = shifts(1, "stride_h", {0, 1, 0, 1}).unsqueeze({1});
  return (rows + shifts(2, "stride_w", {1, 0, 1, 0}) + node.input(0)).reshape({-1, 4});
}

Results dotProductAttention(const Call& node) {
  Value scores = attentionScores(node, node.input(0).unsqueeze({1}), node.input(1).unsqueeze({1}))
                     .squeeze({1});
  if (node.optional(3)) scores = scores + node.input(3);
  const Value weights = emit(ops::Softmax{}, {scores});
  return {emit(ops::MatMul{}, {weights, node.input(2)}), weights};
}

Results mark(const Call& node) { return node.input(0); }

constexpr std::string_view kAverages = "Averages only.";

constexpr OpRow kPluginRows[] = {
    {"GatherTopk", kPlugin, gatherTop},
    {"GridPriorsTRT", kPlugin, gridPriors},
    {"MMCVDeformConv2d", kPlugin, deformablePlugin<false>},
    {"MMCVInstanceNormalization", kPlugin, instanceNormPlugin},
    {"MMCVModulatedDeformConv2d", kPlugin, deformablePlugin<true>},
    {"MMCVMultiLevelRoiAlign", kPlugin, alignOverLevels, kAverages},
    {"MMCVMultiScaleDeformableAttention", kPlugin, deformableAttention<true>},
    {"MMCVRoiAlign", kPlugin, alignRegions, kAverages},
    {"ModulatedDeformConv2d", kPlugin, deformablePlugin<true>},
    {"MultiscaleDeformableAttnPlugin_TRT", kPlugin, deformableAttention<false>},
    {"ScaledDotProductAttentionTRT", kPlugin, dotProductAttention},
    {"TRTBicubicInterpolate", kPlugin, bicubic},
    {"TRTInstanceNormalization", kPlugin, instanceNormPlugin},
    {"grid_sampler", kPlugin, gridSampler},
    {"mmdeploy.Mark", 1, mark},
};

}  // namespace

OpRows pluginOps() { return kPluginRows; }

}  // namespace saker::onnx
