// DetectionModel: runs a network with its decoding, and reads the rows that come back.
#include <algorithm>
#include <bit>

#include "graph/ops/detection.hpp"
#include "image_fitting.hpp"
#include "model_impl.hpp"

namespace saker::dnn {
namespace {

using DetectionRow = std::array<float, ops::kDetectionColumns>;
using DetectionRows = std::vector<DetectionRow>;

std::vector<Shape> outputShapesAt(Model::Impl& model, cv::Size size) {
  constexpr int64_t kUsualChannels = 3;
  const saker::Port& image = model.imageInput();
  const DataLayout layout = model.params.datalayout;
  const Shape declared = image.declaredShape.value_or(Shape());
  const int64_t channels =
      declared.size() == 4 ? declared[layout == DNN_LAYOUT_NHWC ? 3 : 1] : kUnknown;
  PlanKey key{.outputs = model.outputNames};
  for (const saker::Port& input : model.network().graph().inputs) {
    std::optional<Shape> shape = defaultShape(input);
    if (input.name == kImageInfoInput) shape = {1, 3};
    if (&input == &image)
      shape = blobShape(1, channels > 0 ? channels : kUsualChannels, size, layout);
    key.inputs.emplace_back();
    if (shape) key.inputs.back() = {computedAs(input.storedType), *shape};
  }
  const Plan plan = model.network().planWithoutDevice(key);
  std::vector<Shape> shapes;
  shapes.reserve(plan.outputs.size());
  for (const Operand& output : plan.outputs) shapes.push_back(output.layout.shape);
  return shapes;
}

const DetectorOutputs& detectorOutputsOf(Model::Impl& model) {
  if (!model.detectorOutputs) {
    const cv::Size usualSize(640, 640);
    const cv::Size size = model.params.size.empty() ? usualSize : model.params.size;
    const DetectorProbe probe{
        model.network().graph(), model.outputNames, {size.width, size.height}, [&] {
          return outputShapesAt(model, size);
        }};
    model.detectorOutputs = readDetectorOutputs(probe, model.namedLayout);
  }
  return *model.detectorOutputs;
}

// As cv::dnn reads them: corners are pixels unless that makes a tiny box, and the second is inside.
void placeDetection(const BoxChoice& toFrame, DetectionRow& row) {
  float* box = &row[ops::kBoxColumn];
  const auto length = [&](int axis) {
    return std::trunc(box[axis + 2]) - std::trunc(box[axis]) + 1;
  };
  const bool inFractions = length(0) <= 2 || length(1) <= 2;
  for (int axis = 0; axis < 2; ++axis) {
    for (const int corner : {axis, axis + 2}) {
      if (inFractions) box[corner] = box[corner] * toFrame.scale[axis] + toFrame.offset[axis];
    }
    const float size = length(axis);
    box[axis] = BoxChoice::limited(std::trunc(box[axis]), 0, toFrame.frameSize[axis] - 1);
    box[axis + 2] = BoxChoice::limited(box[axis] + size, box[axis] + 1, toFrame.frameSize[axis]);
  }
}

DetectionRows runDetectionOutput(Model::Impl& model, const BoxChoice& choice) {
  std::vector<cv::Mat> outputs;
  model.net.forward(outputs, model.outputNames);
  DetectionRows rows;
  for (const cv::Mat& output : outputs) {
    const size_t count = output.total() / ops::kDetectionColumns;
    for (DetectionRow row : std::span(output.ptr<DetectionRow>(), count)) {
      if (!(row[ops::kScoreColumn] >= choice.leastScore)) continue;
      placeDetection(choice, row);
      rows.push_back(row);
    }
  }
  return rows;
}

DetectionRows runBoxSelection(Model::Impl& model, const DetectorOutputs& outputs,
                              const BoxChoice& choice) {
  const bool channelsLast = model.params.datalayout == DNN_LAYOUT_NHWC;
  Extension extension{text(detectorLayoutName(outputs.layout), channelsLast ? " NHWC" : ""),
                      [&](Graph& graph) {
                        appendBoxSelection(graph, outputs, model.imageInput().name, channelsLast);
                      }};
  for (const DetectorOutput& output : outputs.tensors) extension.key += text("\n", output.name);
  const auto parameters = std::bit_cast<std::array<float, BoxChoice::kFloats>>(choice);
  const auto fetch = [&](const char* name) {
    const Array& array = model.network().runExtended(extension, parameters, {name})[0];
    const std::span rows(static_cast<const DetectionRow*>(array.memory.get()), array.shape[0]);
    const auto isUnused = [](const DetectionRow& row) { return row[0] < 0; };
    return DetectionRows(rows.begin(), std::ranges::find_if(rows, isUnused));
  };
  DetectionRows rows = fetch(model.expectsManyBoxes ? kAllBoxes : kBestBoxes);
  if (!model.expectsManyBoxes && rows.size() == kBestBoxCount) rows = fetch(kAllBoxes);
  model.expectsManyBoxes = rows.size() >= kBestBoxCount;
  return rows;
}

// cv::dnn gives them in the network's order, or by class where it suppresses within classes.
void orderRegionRows(DetectionRows& rows, bool suppressed, bool acrossClasses) {
  if (suppressed && acrossClasses) return;
  const size_t column = suppressed ? ops::kClassColumn : 0;
  std::ranges::stable_sort(rows, {}, [&](const DetectionRow& row) { return row[column]; });
}

}  // namespace

DetectionModel::DetectionModel() = default;
DetectionModel::DetectionModel(const cv::String& model, const cv::String& config)
    : Model(model, config) {}
DetectionModel::DetectionModel(const Net& network) : Model(network) {}

DetectionModel& DetectionModel::setOutputLayout(const cv::String& layout) {
  impl->namedLayout = layout.empty() ? std::nullopt : std::optional(detectorLayoutNamed(layout));
  impl->detectorOutputs.reset();
  return *this;
}

cv::String DetectionModel::getOutputLayout() const {
  return cv::String(detectorLayoutName(detectorOutputsOf(*impl).layout));
}

DetectionModel& DetectionModel::setNmsAcrossClasses(bool value) {
  impl->acrossClasses = value;
  return *this;
}

bool DetectionModel::getNmsAcrossClasses() const { return impl->acrossClasses; }

void DetectionModel::detect(cv::InputArray frame, std::vector<int>& classIds,
                            std::vector<float>& confidences, std::vector<cv::Rect>& boxes,
                            float confThreshold, float nmsThreshold) {
  const Turns::Turn turn = detail::Access::takeTurn(impl->net);
  require(!std::isnan(confThreshold) && nmsThreshold >= 0,
          "expected a least score and an IoU of at least 0, found ", confThreshold, " and ",
          nmsThreshold);
  cv::Size frameSize = impl->setFrame(frame);
  // As in cv::dnn, such a network's boxes stay in the blob's pixels.
  if (impl->hasInput(kImageInfoInput)) frameSize = impl->params.size;
  const DetectorOutputs& outputs = detectorOutputsOf(*impl);
  const bool isRegion = outputs.layout == DetectorLayout::Region;
  const bool suppresses = nmsThreshold > 0;

  BoxChoice choice =
      impl->mappingTo(frameSize, outputs.inFractions() ? cv::Size(1, 1) : impl->params.size);
  // cv::dnn's suppression wants a score over the threshold.
  choice.leastScore =
      isRegion && suppresses ? std::nextafter(confThreshold, INFINITY) : confThreshold;
  choice.mostOverlap = suppresses ? std::min(nmsThreshold, 1.0F) : 1;
  choice.acrossClasses = impl->acrossClasses ? 1 : 0;
  DetectionRows rows = outputs.layout == DetectorLayout::DetectionOutput
                           ? runDetectionOutput(*impl, choice)
                           : runBoxSelection(*impl, outputs, choice);
  if (isRegion) orderRegionRows(rows, suppresses, impl->acrossClasses);

  classIds.clear();
  confidences.clear();
  boxes.clear();
  for (const auto& [source, label, score, x1, y1, x2, y2] : rows) {
    classIds.push_back(cv::saturate_cast<int>(label));
    confidences.push_back(score);
    boxes.emplace_back(cv::Point(cv::Point2f(x1, y1)), cv::Point(cv::Point2f(x2, y2)));
  }
}

}  // namespace saker::dnn
