// The models whose output is a stack of maps: segments and keypoints.
#include <algorithm>

#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "inference/mats.hpp"
#include "models/element_tracer.hpp"
#include "models/model_impl.hpp"

namespace saker::dnn {
namespace {

// By how many of its own pixels a map misses the image's proportions.
double misfitOf(int64_t rows, int64_t columns, cv::Size image) {
  const double cross =
      static_cast<double>(rows) * image.width - static_cast<double>(columns) * image.height;
  return std::abs(cross) / std::max(image.width, image.height);
}

// Strides round each side, and windows without padding cut it.
constexpr double kMostMisfit = 2;

// The graph tells where it can, and else the two axes that have the image's proportions.
int mapAxisOf(const Model::Impl& model, const Graph& sized) {
  const GraphPort& output = sized.outputs[0];
  const Shape shape = sized.info(output.value).shape.value_or(Shape());
  require(shape.size() == 4 && isKnown(shape) && shape[0] == 1, "expected the output '",
          output.name, "' to be maps [1,C,H,W] or [1,H,W,C], found ", shape);
  const int ofInput = model.params.datalayout == DNN_LAYOUT_NHWC ? 3 : 1;
  const std::optional<int> traced = ElementTracer(sized).channelAxisOf(output.value, ofInput);
  if (traced && (*traced == 1 || *traced == 3)) return *traced;
  const double ifFirst = misfitOf(shape[2], shape[3], model.params.size);
  const double ifLast = misfitOf(shape[1], shape[2], model.params.size);
  require(!traced && ifFirst != ifLast && std::min(ifFirst, ifLast) <= kMostMisfit,
          "cannot tell whether the output '", output.name, "' ", shape,
          " is [1,C,H,W] or [1,H,W,C] for an input of ", model.params.size.width, "x",
          model.params.size.height, ": use predict");
  return ifFirst < ifLast ? 1 : 3;
}

SegmentCoding segmentCodingOf(Model::Impl& model, const std::string& name) {
  const Graph sized = model.sizedGraph({name}, model.params.size);
  const ValueId value = sized.outputs[0].value;
  const Shape shape = sized.info(value).shape.value_or(Shape());
  const bool isOneMap = shape.size() == 3 && shape[0] == 1 &&
                        misfitOf(shape[1], shape[2], model.params.size) <= kMostMisfit;
  SegmentCoding coding{.output = name};
  if (!isOneMap) coding.axis = mapAxisOf(model, sized);
  if (coding.axis && shape[*coding.axis] > 1) return coding;

  const ElementFacts facts = ElementTracer(sized).factsOf(value, Ints(shape.size(), 0));
  if (facts.isWhole) return {name, coding.axis, SegmentCoding::Kind::Classes};
  const bool hasMiddle = facts.low >= 0 && std::isfinite(facts.high);
  const bool isLogit = !facts.isHidden && facts.high > 0;
  require(isFloat(sized.info(value).type) && (hasMiddle || isLogit), "the output '", name,
          "' has one channel, and the graph does not show whether it holds logits or "
          "probabilities: use predict");
  return {name, coding.axis, SegmentCoding::Kind::Foreground, hasMiddle ? facts.high / 2 : 0};
}

// Gives [1,H,W], or that with an axis of 1 more.
ValueId appendClasses(Builder& build, const SegmentCoding& coding) {
  const ValueId scores = build.graph().findTensor(coding.output).value;
  if (coding.kind == SegmentCoding::Kind::Classes) return scores;
  if (coding.kind == SegmentCoding::Kind::Scores) {
    return build.add(ops::ArgReduce{.axis = *coding.axis}, {scores});
  }
  return build.apply(Function::Less, {build.scalar(build.type(scores), coding.threshold), scores});
}

// The class of a pixel that has a NaN among its scores.
constexpr int kNoClass = INT32_MIN;

ValueId markUndefined(Builder& build, const SegmentCoding& coding, ValueId classes) {
  ValueId scores = build.graph().findTensor(coding.output).value;
  if (!isFloat(build.type(scores))) return classes;
  if (coding.kind == SegmentCoding::Kind::Scores) {
    scores = build.add(ops::Reduce{ops::Reduce::Kind::Max}, {scores, build.ints({*coding.axis})});
  }
  return build.apply(Function::Where, {build.apply(Function::Equal, {scores, scores}), classes,
                                       build.scalar(DType::Int32, kNoClass)});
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
    impl->heatMapAxis = mapAxisOf(*impl, impl->sizedGraph(impl->outputNames, impl->params.size));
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
    impl->segmentCoding = segmentCodingOf(*impl, names[0]);
  }
  const SegmentCoding& coding = *impl->segmentCoding;
  const auto chooseClasses = [&](Graph& graph) {
    Builder build = builderAfter(graph, coding.output);
    const ValueId best = build.cast(appendClasses(build, coding), DType::Int32);
    build.nameTensor(kClasses[0], markUndefined(build, coding, best));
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
