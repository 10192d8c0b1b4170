// The models whose output is a stack of maps: segments and keypoints.
#include <algorithm>

#include "inference/mats.hpp"
#include "models/model_impl.hpp"

namespace saker::dnn {
namespace {

MapProbe probeOf(const Model::Impl& model, const Graph& sized) {
  return {sized, model.params.size, model.params.datalayout == DNN_LAYOUT_NHWC};
}

bool endsInBackground(int count, const cv::Mat& last) {
  constexpr int kCocoPoints = 17;
  // OpenPose's body models, with and without their affinity fields, its hands and its faces.
  constexpr std::array kOpenPoseMaps{19, 57, 44, 78, 22, 71};
  if (count == 1 || count == kCocoPoints) return false;
  if (std::ranges::count(kOpenPoseMaps, count) > 0) return true;
  // No graph shows it, but a point's map is low nearly everywhere, and the background's high.
  double peak = 0;
  cv::minMaxLoc(last, nullptr, &peak);
  return 4 * cv::countNonZero(last > 0.1 * std::max(peak, 1.0)) > last.size().area();
}

}  // namespace

KeypointsModel::KeypointsModel(const cv::String& model, const cv::String& config)
    : Model(model, config) {}
KeypointsModel::KeypointsModel(const Net& network) : Model(network) {}

KeypointsModel& KeypointsModel::setBackgroundMap(bool isLast) {
  impl->hasBackgroundMap = isLast;
  return *this;
}

std::vector<cv::Point2f> KeypointsModel::estimate(cv::InputArray frame, float thresh) {
  const Turns::Turn turn = detail::Access::takeTurn(impl->net);
  constexpr int kMostPointValues = 5;  // x, y, z, visibility and presence
  cv::Mat output = impl->onlyOutput(frame);
  const Shape shape = layoutOf(output).shape;
  require(shape.size() == 4 || (shape.size() == 3 && shape[2] >= 2 && shape[2] <= kMostPointValues),
          "expected heat maps [1,P,H,W] or points [1,P,2 to 5], found ", shape);
  std::vector<cv::Point2f> points;
  if (output.dims == 3) {
    for (int i = 0; i < output.size[1]; ++i) points.push_back(*output.ptr<cv::Point2f>(0, i));
    return points;
  }
  if (!impl->heatMapAxis) {
    impl->heatMapAxis =
        mapAxisOf(probeOf(*impl, impl->sizedGraph(impl->outputNames, impl->params.size)));
  }
  if (impl->heatMapAxis == 3) {
    const HostTensor last(DType::Float32, shape, {Memory(), output.data});
    cv::Mat first;
    copyToMat(Array::of(last.transposed({0, 3, 1, 2})), first);
    output = first;
  }
  const cv::Size size(output.size[3], output.size[2]);
  const auto map = [&](int i) { return cv::Mat(size, CV_32F, output.ptr(0, i)); };
  int count = output.size[1];
  if (impl->hasBackgroundMap.value_or(endsInBackground(count, map(count - 1)))) --count;
  const BoxChoice toFrame = impl->mappingTo(frame.size(), size);
  for (int i = 0; i < count; ++i) {
    double height = 0;
    cv::Point peak;
    cv::minMaxLoc(map(i), nullptr, &height, nullptr, &peak);
    points.push_back(height > thresh ? cv::Point2f(peak.x * toFrame.scale[0] + toFrame.offset[0],
                                                   peak.y * toFrame.scale[1] + toFrame.offset[1])
                                     : cv::Point2f(-1, -1));
  }
  return points;
}

SegmentationModel::SegmentationModel(const cv::String& model, const cv::String& config)
    : Model(model, config) {}
SegmentationModel::SegmentationModel(const Net& network) : Model(network) {}

void SegmentationModel::segment(cv::InputArray frame, cv::OutputArray mask) {
  const Turns::Turn turn = detail::Access::takeTurn(impl->net);
  static const Names kClasses{"saker/classes"};
  impl->setFrame(frame);
  if (!impl->segmentCoding) {
    const Names& names =
        impl->outputsAreChosen ? impl->outputNames : impl->network().model.outputNames;
    require(!names.empty(), "the model declares no output: name one with setOutputNames");
    impl->segmentCoding =
        segmentCodingOf(probeOf(*impl, impl->sizedGraph({names[0]}, impl->params.size)), names[0]);
  }
  const SegmentCoding& coding = *impl->segmentCoding;
  const auto chooseClasses = [&](Graph& graph) {
    Builder build = builderAfter(graph, coding.output);
    build.nameTensor(kClasses[0],
                     appendClasses(build, coding, graph.findTensor(coding.output).value));
  };
  const Head head{text("segment ", coding.axis.value_or(0), coding.output), chooseClasses};
  const Array& classes = impl->network().runWithHead(head, {}, kClasses)[0];
  require(classes.bytes() > 0, "the output '", coding.output, "' is empty");
  const int64_t* sides = &classes.shape[coding.axis == 1 ? 2 : 1];
  const cv::Mat wide(static_cast<int>(sides[0]), static_cast<int>(sides[1]), CV_32S,
                     classes.memory.get());
  double first = 0;
  double last = 0;
  cv::minMaxLoc(wide, &first, &last);
  require(first != kNoClass, "the output '", coding.output, "' holds a NaN");
  require(first >= 0 && last <= UINT8_MAX, "class ", first < 0 ? first : last,
          " does not fit an 8-bit mask: use predict");
  wide.convertTo(mask, CV_8U);
}

}  // namespace saker::dnn
