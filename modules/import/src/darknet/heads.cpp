// The sections that turn features into scores and boxes. Each detector's head ends in a Region.
#include "darknet/sections.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/views.hpp"

namespace saker::darknet {
namespace {

void softmax(Network& net, const Settings& settings) {
  ImportBuilder& build = net.build;
  const int64_t groups = settings.count("groups", 1);
  const bool isSpatial = settings.flag("spatial");
  require(groups == 1 || !isSpatial, "a spatial softmax in groups is unsupported");
  net.beginNumbered("softmax", "Softmax");
  const ValueId logits = build.scaled(net.now.value, 1 / settings.number("temperature", 1));
  if (isSpatial || (groups == 1 && net.now.nominalSize == std::array<int64_t, 2>{1, 1})) {
    return net.finish(build.add(ops::Softmax{1}, {logits}));
  }
  const ValueId shares = build.add(ops::Softmax{2}, {build.reshape(logits, {0, groups, -1})});
  net.finish(build.reshapeTo(shares, {build.sizes(logits)}));
}

std::vector<float> anchorsOf(const Settings& settings) {
  std::vector<float> anchors = settings.numbers("anchors");
  require(std::ssize(anchors) == 2 * settings.count("num"),
          "expected 2 values for each of num=", settings.count("num"), " anchors, found ",
          anchors.size());
  return anchors;
}

// `reference` has the size that the anchors are measured against.
void addHead(Network& net, std::string name, const ops::Region& op, ValueId reference) {
  const ValueId data = net.now.value;
  net.beginNumbered("permute", "Permute");
  net.finish(net.build.transpose(data, toChannelsLast(4)));
  net.begin(std::move(name), "Region");
  net.finish(net.build.add(op, {data, net.build.sizes(reference, 2)}));
}

void region(Network& net, const Settings& settings) {
  require(settings.count("coords", 4) == 4 && settings.flag("softmax"),
          "expected coords=4 and softmax=1");
  require(!net.build.graph().tensors.contains("detection_out"), "expected only one [region]");
  addHead(net, "detection_out",
          {.classes = settings.count("classes"),
           .anchors = anchorsOf(settings),
           .softmax = true,
           .scoreThreshold = settings.number("thresh", 0.001F),
           .minObjectness = settings.integer("classfix", 0) == -1 ? 0.5F : 0,
           .overlapThreshold = settings.number("nms_threshold", 0.4F)},
          net.now.value);
}

ops::Region headOf(const Settings& settings, bool activated) {
  return {.classes = settings.count("classes"),
          .activated = activated,
          .scoreThreshold = settings.number("thresh", 0.2F),
          .overlapThreshold = settings.number("nms_threshold", 0)};
}

ops::Region yoloHeadOf(const Settings& settings, bool activated) {
  ops::Region op = headOf(settings, activated);
  op.centerScale = settings.number("scale_x_y", 1);
  const std::vector<float> anchors = anchorsOf(settings);
  const int count = static_cast<int>(anchors.size() / 2);
  for (const int64_t used :
       settings.has("mask") ? settings.integers("mask") : axisRange(0, count)) {
    require(used >= 0 && used < count, "expected a mask under ", count, ", found ", used);
    op.anchors.insert(op.anchors.end(), {anchors[2 * used], anchors[2 * used + 1]});
  }
  return op;
}

void yolo(Network& net, const Settings& settings) {
  addHead(net, text("yolo_", net.index()), yoloHeadOf(settings, settings.flag("new_coords")),
          net.results.front().value);
}

// Each coordinate is followed by its uncertainty, whose mean lowers the classes' scores.
void gaussianYolo(Network& net, const Settings& settings) {
  ImportBuilder& build = net.build;
  const std::string point = settings.word("yolo_point", "center");
  require(point == "center", "expected the yolo_point center, found ", point);
  const ops::Region op = yoloHeadOf(settings, true);
  const Shape perPixel{op.anchorCount(), op.columns() + 4};
  require(net.now.channels == elementCount(perPixel), "expected ", elementCount(perPixel),
          " channels, found ", net.now.channels);
  net.beginNumbered("gaussian", "GaussianScores");
  const ValueId size = build.sizes(net.now.value, 2);
  const ValueId rows =
      build.reshapeTo(net.now.value, {build.ints({0, perPixel[0], perPixel[1]}), size});
  const auto sigmoid = [&](int64_t first, int64_t end, int64_t step) {
    return build.apply(Function::Sigmoid, {build.slice(rows, 2, first, end, step)});
  };
  const ValueId doubt = build.reduce(ops::Reduce::Kind::Mean, sigmoid(1, 8, 2), {2});
  const ValueId trust = build.apply(Function::Sub, {build.scalar(DType::Float32, 1), doubt});
  // The Region doubles and squares these.
  const ValueId roots = build.scaled(
      build.apply(Function::Exp, {build.scaled(build.slice(rows, 2, 4, 7, 2), 0.5)}), 0.5);
  const ValueId scores = build.apply(Function::Mul, {sigmoid(9, INT64_MAX, 1), trust});
  const ValueId activated = build.concat({sigmoid(0, 3, 2), roots, sigmoid(8, 9, 1), scores}, 2);
  net.finish(build.reshapeTo(activated, {build.ints({0, -1}), size}));
  addHead(net, text("yolo_", net.index()), op, net.results.front().value);
}

// The first YOLO's. Its input has the cells' classes, then the boxes' objectness, then the boxes.
void detection(Network& net, const Settings& settings) {
  ImportBuilder& build = net.build;
  require(settings.count("coords", 1) == 4 && settings.flag("sqrt"),
          "expected coords=4 and sqrt=1");
  for (const char* key : {"forced", "reorg"}) settings.ignore(key);
  const int64_t side = settings.count("side", 7);
  const int64_t boxes = settings.count("num", 1);
  ops::Region op = headOf(settings, true);
  const int64_t classScores = elementCount({side, side, op.classes});
  const int64_t allBoxes = elementCount({side, side, boxes});
  const int64_t found =
      elementCount({net.now.channels, net.now.nominalSize[0], net.now.nominalSize[1]});
  require(found == classScores + 5 * allBoxes, "expected ", classScores + 5 * allBoxes,
          " values, found ", found);
  // The Region doubles and squares the roots of the sizes, and measures in cells.
  op.anchors.assign(2 * boxes, static_cast<float>(side) / 4);

  net.beginNumbered("cells", "Reshape");
  const ValueId all = build.reshape(net.now.value, {0, found});
  const auto part = [&](int64_t first, int64_t count, int64_t perCell) {
    return build.reshape(build.slice(all, 1, first, first + count), {0, side * side, perCell, -1});
  };
  ValueId classes = part(0, classScores, 1);
  if (settings.flag("softmax")) classes = build.add(ops::Softmax{3}, {classes});
  const ValueId rows = build.concat(
      {part(classScores + allBoxes, 4 * allBoxes, boxes), part(classScores, allBoxes, boxes),
       build.add(ops::Expand{}, {classes, build.ints({boxes, 1})})},
      3);
  net.finish(build.transpose(build.reshape(rows, {0, side, side, -1}), toChannelsFirst(4)));
  addHead(net, text("detection_", net.index()), op, net.now.value);
}

constexpr SectionKind kHeadSections[] = {
    {"detection", detection}, {"Gaussian_yolo", gaussianYolo},
    {"region", region},       {"soft", softmax},
    {"softmax", softmax},     {"yolo", yolo},
};

}  // namespace

std::span<const SectionKind> headSections() { return kHeadSections; }

}  // namespace saker::darknet
