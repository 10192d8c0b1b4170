// cv::dnn's layers that move elements and compute nothing.
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"
#include "opencv/layer_types.hpp"

namespace saker::opencv {
namespace {

Values constantLayer(const Layer& layer) { return {layer.blob(0)}; }

Values concatLayer(const Layer& layer) {
  require(!layer.settings.flag("padding"), "a Concat with padding is unsupported");
  return sameAsInCaffe(layer);
}

Values copiesLayer(const Layer& layer) {
  Values copies(layer.settings.count("top_count", layer.outputCount), layer.input());
  return copies;
}

Values sliceLayer(const Layer& given) {
  const Settings& settings = given.settings;
  if (!settings.has("begin")) {
    Layer layer = given;
    if (settings.integer("num_split", 0) != 0) layer.outputCount = settings.count("num_split");
    return sameAsInCaffe(layer);
  }
  settings.ignore("axis");  // `begin` has every axis
  const Ints starts = settings.integers("begin");
  const bool isSized = settings.has("size");
  Ints ends = settings.integers(isSized ? "size" : "end");
  require(ends.size() == starts.size(), "expected a size or an end for each of ", starts.size(),
          " values of begin, found ", ends.size());
  for (size_t i = 0; isSized && i < ends.size(); ++i) {
    require(ends[i] > 0 || ends[i] == -1, "expected a positive size or -1, found ", ends[i]);
    ends[i] = ends[i] == -1 ? INT64_MAX : starts[i] + ends[i];
  }
  Ints steps = settings.integers("steps");
  steps.resize(starts.size(), 1);
  ImportBuilder& build = given.build;
  return {build.add(ops::Slice{}, {given.input(), build.ints(starts), build.ints(ends),
                                   build.ints(axisRange(0, rankOf(starts))), build.ints(steps)})};
}

Values reshapeLayer(const Layer& given) {
  if (!given.settings.has("dim") && given.inputs.size() == 2) {
    return {given.build.reshapeTo(given.input(), {given.build.sizes(given.input(1))})};
  }
  require(given.settings.has("dim"), "'dim' is missing");
  Layer layer = given;
  layer.settings.add("shape", Settings({{"dim", given.settings.integers("dim")}}));
  return sameAsInCaffe(layer);
}

Values paddingLayer(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Ints pairs = layer.settings.integers("paddings");
  require(!pairs.empty() && pairs.size() % 2 == 0,
          "expected paddings in pairs of before and after, found ", pairs.size(), " values");
  const int axes = rankOf(pairs) / 2;
  Ints pads(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) pads[i % 2 * axes + i / 2] = pairs[i];
  // An input with another rank than `input_dims` has a batch axis in front.
  const int64_t statedRank = layer.settings.integer("input_dims", -1);
  const int first = statedRank != -1 && statedRank != build.rank(layer.input()) ? 1 : 0;

  const std::string type = upperCaseWord(layer, "type", "CONSTANT");
  ops::Pad op;
  if (type == "REFLECT") {
    op.mode = ops::Pad::Mode::Reflect;
  } else if (type == "EDGE") {
    op.mode = ops::Pad::Mode::Edge;
  } else {
    require(type == "CONSTANT", "expected the type constant, reflect or edge, found ", type);
  }
  const ValueId value = build.scalar(DType::Float32, layer.settings.number("value", 0));
  return {build.add(
      op, {layer.input(), build.ints(pads), value, build.ints(axisRange(first, first + axes))})};
}

Values reorgLayer(const Layer& layer) {
  return {layer.build.reorg(layer.input(), layer.settings.count("reorg_stride", 2))};
}

Values gatherLayer(const Layer& layer) {
  ImportBuilder& build = layer.build;
  ValueId indices = build.cast(layer.input(1), DType::Int64);
  // A Mat has two axes at least, so the indices' own rank may be stated.
  const int64_t rank = layer.settings.integer("real_ndims", -1);
  if (rank == 0 || rank == 1) indices = build.reshape(indices, Shape(rank, -1));
  return {build.add(ops::Gather{layer.axis(0)}, {layer.input(), indices})};
}

Values expandLayer(const Layer& layer) {
  require(layer.settings.has("shape"), "'shape' is missing");
  const ValueId shape = layer.build.ints(layer.settings.integers("shape"));
  return {layer.build.add(ops::Expand{}, {layer.input(), shape})};
}

Values tileLayer(const Layer& layer) {
  ImportBuilder& build = layer.build;
  const Ints repeats = layer.settings.integers("repeats");
  const int rank = build.rank(layer.input());
  require(rankOf(repeats) == rank, "expected ", rank, " repeats, found ", repeats.size());
  return {build.tile(layer.input(), build.ints(repeats))};
}

Values depthToSpaceLayer(const Layer& layer) {
  const int64_t block = layer.settings.count("blocksize");
  const std::string mode = upperCaseWord(layer, "mode", "DCR");
  require(mode == "DCR" || mode == "CRD", "expected the mode DCR or CRD, found ", mode);
  return {layer.build.depthToSpace(layer.input(), block, mode == "DCR")};
}

Values spaceToDepthLayer(const Layer& layer) {
  return {layer.build.spaceToDepth(layer.input(), layer.settings.count("blocksize"))};
}

constexpr LayerKind kShapeLayers[] = {
    {"Concat", concatLayer},    {"Const", constantLayer},
    {"Crop", sameAsInCaffe},    {"DepthToSpace", depthToSpaceLayer},
    {"Expand", expandLayer},    {"Flatten", sameAsInCaffe},
    {"Gather", gatherLayer},    {"Padding", paddingLayer},
    {"Permute", sameAsInCaffe}, {"Reorg", reorgLayer},
    {"Reshape", reshapeLayer},  {"ShuffleChannel", sameAsInCaffe},
    {"Slice", sliceLayer},      {"SpaceToDepth", spaceToDepthLayer},
    {"Split", copiesLayer},     {"Tile", tileLayer},
};

}  // namespace

LayerKinds shapeLayers() { return kShapeLayers; }

}  // namespace saker::opencv
