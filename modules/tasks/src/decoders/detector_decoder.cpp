// Detectors with a table of boxes, each of which may have a mask's coefficients, points or an
// angle.
#include <algorithm>
#include <bit>

#include "decoders/decoder.hpp"
#include "decoders/exported_suppression.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/select_boxes.hpp"
#include "vision/element_tracer.hpp"

namespace saker::tasks {
namespace {

class DetectorDecoder final : public Decoder {
 public:
  DetectorDecoder(const ModelProbe& model, const Settings& settings, DetectorOutputs outputs,
                  std::string prototypes)
      : outputs_(std::move(outputs)),
        prototypes_(std::move(prototypes)),
        task_(*settings.options.task),
        pointValues_(settings.pointValues),
        limit_(settings.options.maxObjects),
        acrossClasses_(settings.options.suppressAcrossClasses),
        image_(model.image()),
        channelsLast_(model.port.channelsLast) {}

  // A row for each box: SelectBoxes' columns, and then its other values.
  Values appendHead(Builder& build) const override {
    BoxOperands boxes = appendBoxOperands(build, outputs_, image_, channelsLast_);
    if (task_ == Task::Obb) {
      boxes.coding = BoxCoding::Centre;
      boxes.inputs.push_back(boxes.extraValues);
    }
    const ValueId rows = build.add(ops::SelectBoxes{boxes.coding, limit_}, boxes.inputs);
    if (boxes.extraValues == kNoValue) return {rows};
    // The index of an unused row is -1, which is the last box's.
    const ValueId indices = build.cast(build.slice(rows, 2, 0, 1), DType::Int64);
    Values results{
        build.concat({rows, build.add(ops::GatherND{1}, {boxes.extraValues, indices})}, 2)};
    if (hasMaskMaps()) results.push_back(floatsNamed(build, prototypes_));
    return results;
  }

  // Boxes are suppressed in the blob, so one choice serves all the images of a batch.
  std::vector<float> parameters(cv::Size blob, const Thresholds& thresholds) const override {
    const auto span = static_cast<float>(4 * std::max(blob.width, blob.height));
    const cv::Size2f scale = outputs_.inFractions() ? blob : cv::Size(1, 1);
    const BoxChoice choice{.leastScore = std::nextafter(*thresholds.score, INFINITY),
                           .mostOverlap = *thresholds.iou,
                           .acrossClasses = acrossClasses_ ? 1.0F : 0,
                           .frameSize = {span, span},
                           .scale = {scale.width, scale.height},
                           .isExact = 1};
    const auto floats = std::bit_cast<std::array<float, BoxChoice::kFloats>>(choice);
    return {floats.begin(), floats.end()};
  }

  void read(const Fetched& fetched, Prediction& prediction) const override {
    const size_t width = fetched.tensors[0].shape[2];
    const std::span rows = fetched.part<float>(0);
    size_t count = 0;
    while (count * width < rows.size() && rows[count * width] >= 0) ++count;
    prediction.objects.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      const std::span row = rows.subspan(i * width, width);
      checkFinite(row);
      checkScore(outputs_, row[ops::kScoreColumn]);
      Object& object = prediction.objects.emplace_back();
      object.classId = static_cast<int>(row[ops::kClassColumn]);
      object.score = row[ops::kScoreColumn];
      object.box = fetched.placement.boxInImage(&row[ops::kBoxColumn]);
      const std::span others = row.subspan(ops::SelectBoxes::kColumns);
      if (task_ == Task::Pose) object.points = pointsIn(others, pointValues_, fetched.placement);
      if (task_ == Task::Obb) turn(&row[ops::kBoxColumn], others[0], fetched.placement, object);
      if (task_ == Task::Segment) queueMask(fetched, others, prediction);
    }
  }

  bool hasMaskMaps() const override { return !prototypes_.empty(); }

 private:
  // Its sides are scaled before it is turned, so that it keeps its right angles where a letterbox's
  // rounding has left the two axes a little apart.
  static void turn(const float* box, float angle, const Placement& placement, Object& object) {
    const cv::Point2f first(box[0], box[1]);
    const cv::Point2f second(box[2], box[3]);
    const cv::Point2f centre = placement.toImage((first + second) / 2);
    const cv::Vec2f step = placement.step();
    const bool isStretched =
        std::abs(step[0] - step[1]) * std::min(placement.area.width, placement.area.height) >
        std::max(step[0], step[1]);
    const cv::Matx22f turning(std::cos(angle), -std::sin(angle), std::sin(angle), std::cos(angle));
    const cv::Matx22f scaling = cv::Matx22f::diag(step);
    const cv::Matx22f toImage = isStretched ? scaling * turning : turning * scaling;
    const cv::Point2f half = (second - first) / 2;
    cv::Point2f reach;
    for (const cv::Point2f corner : {half, {half.x, -half.y}, -half, {-half.x, half.y}}) {
      const cv::Point2f offset = toImage * corner;
      object.corners.push_back(centre + offset);
      reach = {std::max(reach.x, offset.x), std::max(reach.y, offset.y)};
    }
    object.box = {placement.withinImage(centre - reach), placement.withinImage(centre + reach)};
  }

  static void queueMask(const Fetched& fetched, std::span<const float> coefficients,
                        Prediction& prediction) {
    const Shape& maps = fetched.tensors[1].shape;
    fetched.masks.add(prediction, prediction.objects.back().box,
                      {.firstMap = fetched.index * maps[1],
                       .coefficients = coefficients,
                       .grid = MaskGrid::overBlob(fetched.placement, maps)});
  }

  DetectorOutputs outputs_;
  std::string prototypes_;
  Task task_;
  int64_t pointValues_;
  int64_t limit_;
  bool acrossClasses_;
  ValueId image_;
  bool channelsLast_;
};

// Without metadata, the points are what follows the class scores.
void countPoints(const Graph& sized, Settings& settings) {
  const Shape shape = shapeOfOutput(sized, 0);
  require(shape.size() == 3 && isKnown(shape), "expected one table of boxes and points, found ",
          shape);
  const bool inColumns = shape[1] < shape[2];
  const int64_t width = std::min(shape[1], shape[2]);
  const ElementTracer tracer(sized);
  const auto isScore = [&](int64_t i) {
    return i < width &&
           tracer.factsOf(sized.outputs[0].value, inColumns ? Ints{0, i, 0} : Ints{0, 0, i})
               .isProbability();
  };
  int64_t first = 4;
  while (isScore(first)) ++first;
  if (settings.layout == DetectorLayout::YoloV10) first = 6;
  settings.pointValues = isScore(first + 2) ? 3 : 2;
  settings.pointCount = (width - first) / settings.pointValues;
  require(first > 4 && first < width && (width - first) % settings.pointValues == 0,
          "cannot tell the class scores from the points in the output '", sized.outputs[0].name,
          "' ", shape, ": the model needs the metadata 'task', 'names' and 'kpt_shape'");
}

// Decodes the head's table in its place.
bool skipExportedSuppression(const ModelProbe& model, Settings& settings, std::string& output) {
  const std::optional<ExportedSuppression> found = findExportedSuppression(model.graph, output);
  if (!found) return false;
  PredictorOptions& options = settings.options;
  const auto declared = std::ranges::find(model.graph.outputs, output, &GraphPort::name);
  const Shape rows =
      declared != model.graph.outputs.end() ? declared->declaredShape.value_or(Shape()) : Shape();
  if (rows.size() == 3 && rows[1] > 0)
    options.maxObjects = static_cast<int>(std::min<int64_t>(options.maxObjects, rows[1]));
  options.suppressAcrossClasses |= found->acrossClasses;
  fillIn(
      settings,
      {.options = {.thresholds = {std::max(found->leastScore, kUsualScore), found->mostOverlap}}});
  settings.layout = DetectorLayout::YoloV8;
  output = found->table;
  return true;
}

// Its preprocessing is all but universal, where SSDs and R-CNNs have many.
std::string familyOf(DetectorLayout layout) {
  if (layout == DetectorLayout::DetectionOutput) return "";
  return layout == DetectorLayout::Region ? "darknet" : std::string(detectorLayoutName(layout));
}

}  // namespace

std::vector<Keypoint> pointsIn(std::span<const float> values, int64_t valuesEach,
                               const Placement& placement) {
  std::vector<Keypoint> points;
  points.reserve(values.size() / valuesEach);
  for (; !values.empty(); values = values.subspan(valuesEach)) {
    const cv::Point2f point = placement.withinImage(placement.toImage({values[0], values[1]}));
    points.push_back({point.x, point.y, valuesEach > 2 ? values[2] : 1});
  }
  return points;
}

std::unique_ptr<Decoder> makeDetectorDecoder(const ModelProbe& model, Settings& settings) {
  PredictorOptions& options = settings.options;
  const Task task = *options.task;
  std::vector<std::string> names = options.outputs;
  const bool skips =
      settings.hasExportedSuppression && skipExportedSuppression(model, settings, names[0]);
  const Graph sized = model.sized(names);
  if (const std::optional<ObjectLists> lists = objectListsIn(sized))
    return makeListDecoder(settings, *lists);
  for (const std::string& name : names) {
    require(!model.metadata.contains(name + ".scale"), "expected a detector's output '", name,
            "' as floats, found 8 bits");
  }

  std::string maps;
  int64_t extraValues = task == Task::Obb ? 1 : 0;
  if (task == Task::Segment) {
    const Shape shape = shapeOfOutput(sized, names.size() - 1);
    require(names.size() == 2 && shape.size() == 4 && shape[1] > 0,
            "expected two outputs, the boxes and the maps for their masks; found ", names.size(),
            ", the last ", shape);
    maps = names.back();
    names.pop_back();
    extraValues = shape[1];
  } else if (task == Task::Pose) {
    if (!settings.pointCount) countPoints(sized, settings);
    extraValues = *settings.pointCount * settings.pointValues;
  }
  const DetectorProbe probe{.graph = model.graph,
                            .outputs = names,
                            .cells = {model.size.width, model.size.height},
                            .sized = [&] { return Graph(sized); },
                            .images = model.port.images,
                            .extraValues = extraValues,
                            .layoutSetting = "the option 'family'",
                            .forOtherValues = "give the option 'task'"};
  DetectorOutputs outputs = readDetectorOutputs(probe, settings.layout);
  outputs.hasCorners = skips;
  if (options.family.empty()) options.family = familyOf(outputs.layout);
  if (outputs.layout == DetectorLayout::DetectionOutput)
    return makeLayerDecoder(model, settings, std::move(outputs), maps);

  const bool isOneTable = outputs.tensors.size() == 1 && !outputs.inFractions() &&
                          outputs.layout != DetectorLayout::Yolox;
  require(task == Task::Detect || isOneTable, "the layout ", detectorLayoutName(outputs.layout),
          " has no values for the task ", toString(task));
  if (const std::optional<int64_t> count = outputs.classCount()) fitClassNames(settings, *count);
  const float overlap = usualOverlapOf(outputs.layout);
  fillIn(settings,
         {.options = {
              .thresholds = {.iou = overlap > 0 ? settings.usualOverlap.value_or(overlap) : 1}}});
  return std::make_unique<DetectorDecoder>(model, settings, std::move(outputs), maps);
}

}  // namespace saker::tasks
