// DetectionModel: runs a network with its decoding, and reads the rows that come back.
#include <algorithm>
#include <bit>

#include "graph/ops/detection.hpp"
#include "graph/ops/select_boxes.hpp"
#include "inference/mats.hpp"
#include "models/model_impl.hpp"

namespace saker::dnn {
namespace {

using DetectionRow = std::array<float, ops::kDetectionColumns>;
using DetectionRows = std::vector<DetectionRow>;

// Two tensors of SelectBoxes' rows: few enough to fetch for each frame, and all.
constexpr const char* kBestBoxes = "saker/best boxes";
constexpr const char* kAllBoxes = "saker/all boxes";
constexpr int64_t kBestBoxCount = 1024;

const DetectorOutputs& detectorOutputsOf(Model::Impl& model) {
  if (!model.detectorOutputs) {
    const cv::Size usualSize(640, 640);
    const cv::Size size = model.params.size.empty() ? usualSize : model.params.size;
    const DetectorProbe probe{
        model.network().graph(), model.outputNames, {size.width, size.height}, [&] {
          return model.sizedGraph(model.outputNames, size);
        }};
    model.detectorOutputs = readDetectorOutputs(probe, model.namedLayout);
  }
  return *model.detectorOutputs;
}

// Corners are pixels unless that makes a tiny box at the edge. As in cv::dnn, the second is inside.
void placeDetection(const BoxChoice& toFrame, DetectionRow& row) {
  float* box = &row[ops::kBoxColumn];
  const auto length = [&](int axis) {
    return std::trunc(box[axis + 2]) - std::trunc(box[axis]) + 1;
  };
  const bool inFractions = (length(0) <= 2 || length(1) <= 2) && std::max(box[0], box[1]) < 2;
  for (int axis = 0; axis < 2; ++axis) {
    for (const int corner : {axis, axis + 2}) {
      if (inFractions) box[corner] = box[corner] * toFrame.scale[axis] + toFrame.offset[axis];
    }
    const float size = length(axis);
    box[axis] = BoxChoice::limited(std::trunc(box[axis]), 0, toFrame.frameSize[axis] - 1);
    box[axis + 2] = BoxChoice::limited(box[axis] + size, box[axis] + 1, toFrame.frameSize[axis]);
  }
}

// The layers' own threshold saves them work, so it gives way only to a lower one.
const std::vector<Array>& runLayersDownTo(float leastScore, Model::Impl& model,
                                          const DetectorOutputs& outputs) {
  if (outputs.leastScore <= std::max(leastScore, 0.0F))
    return model.network().runToHost(model.outputNames);
  Head head{"any score", [&](Graph& graph) { stopLayersFiltering(graph, outputs); }};
  for (const size_t layer : outputs.layers) head.key += text(" ", layer);
  return model.network().runWithHead(head, {}, model.outputNames);
}

DetectionRows runDetectionOutput(Model::Impl& model, const DetectorOutputs& outputs,
                                 const BoxChoice& choice) {
  DetectionRows rows;
  for (const Array& array : runLayersDownTo(choice.leastScore, model, outputs)) {
    const cv::Mat output = viewOrCopyAsMat(array);
    const size_t count = output.total() / ops::kDetectionColumns;
    for (DetectionRow row : std::span(output.ptr<DetectionRow>(), count)) {
      const bool isPadding = std::ranges::count(row, 0.0F) == std::ssize(row);
      if (isPadding || !(row[ops::kScoreColumn] >= choice.leastScore)) continue;
      placeDetection(choice, row);
      rows.push_back(row);
    }
  }
  return rows;
}

DetectionRows runBoxSelection(Model::Impl& model, const DetectorOutputs& outputs,
                              const BoxChoice& choice) {
  const bool channelsLast = model.params.datalayout == DNN_LAYOUT_NHWC;
  Head head{
      text(detectorLayoutName(outputs.layout), channelsLast ? " NHWC" : ""), [&](Graph& graph) {
        Builder build = builderAfter(graph, outputs.tensors.back().name);
        const BoxOperands boxes =
            appendBoxOperands(build, outputs, model.imageInput().value, channelsLast);
        build.nameTensor(kBestBoxes,
                         build.add(ops::SelectBoxes{boxes.coding, kBestBoxCount}, boxes.inputs));
        build.nameTensor(kAllBoxes, build.add(ops::SelectBoxes{boxes.coding}, boxes.inputs));
      }};
  for (const DetectorOutput& output : outputs.tensors) head.key += text("\n", output.name);
  const auto parameters = std::bit_cast<std::array<float, BoxChoice::kFloats>>(choice);
  const auto fetch = [&](const char* name) {
    const Array& array = model.network().runWithHead(head, parameters, {name})[0];
    const std::span rows(static_cast<const DetectionRow*>(array.memory.get()), array.shape[1]);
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
                            float confThreshold) {
  const Turns::Turn turn = detail::Access::takeTurn(impl->net);
  // The layout is worked out with the frame's channels.
  if (!impl->detectorOutputs) impl->setFrame(frame);
  detect(frame, classIds, confidences, boxes, confThreshold,
         usualOverlapOf(detectorOutputsOf(*impl).layout));
}

void DetectionModel::detect(cv::InputArray frame, std::vector<int>& classIds,
                            std::vector<float>& confidences, std::vector<cv::Rect>& boxes,
                            float confThreshold, float nmsThreshold) {
  const Turns::Turn turn = detail::Access::takeTurn(impl->net);
  require(!std::isnan(confThreshold) && nmsThreshold >= 0,
          "expected a least score and an IoU of at least 0, found ", confThreshold, " and ",
          nmsThreshold);
  cv::Size frameSize = impl->setFrame(frame);
  // Its boxes would fall under any threshold, as if the scene were empty.
  require(frame.isGpuMat() || frame.depth() != CV_32F || cv::checkRange(frame),
          "the frame holds a NaN or an infinity");
  // As in cv::dnn, such a network's boxes stay in the blob's pixels.
  if (impl->hasInput(kImageInfoInput)) frameSize = impl->params.size;
  const DetectorOutputs& outputs = detectorOutputsOf(*impl);
  require(confThreshold <= 1 || outputs.hasOwnLayers, "expected a least score of at most 1, found ",
          confThreshold);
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
                           ? runDetectionOutput(*impl, outputs, choice)
                           : runBoxSelection(*impl, outputs, choice);
  for (const DetectionRow& row : rows) checkScore(outputs, row[ops::kScoreColumn]);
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
