// Model, and the models whose decoding is short: classes, keypoints and segments.
#include <algorithm>

#include "graph/ops/selection.hpp"
#include "image_fitting.hpp"
#include "mats.hpp"
#include "model_impl.hpp"
#include "saker/dnn/read.hpp"

namespace saker::dnn {
namespace {

bool isChannelCount(int64_t size) { return size == 1 || size == 3 || size == 4; }

Shape shapeOfMat(const cv::Mat& mat) { return {mat.size.p, mat.size.p + mat.dims}; }

}  // namespace

Model::Impl::Impl(const Net& network) : net(network) {
  if (net.empty()) return;
  outputNames = net.getUnconnectedOutLayersNames();
  if (net.getInputPorts().empty()) return;
  const Shape shape = imageInput().declaredShape.value_or(Shape());
  if (shape.size() != 4) return;
  const bool channelsLast = isChannelCount(shape[3]) && !isChannelCount(shape[1]);
  if (channelsLast) params.datalayout = DNN_LAYOUT_NHWC;
  const cv::Size size(cv::saturate_cast<int>(shape[channelsLast ? 2 : 3]),
                      cv::saturate_cast<int>(shape[channelsLast ? 1 : 2]));
  if (!size.empty()) params.size = declaredSize = size;
}

const saker::Port& Model::Impl::imageInput() {
  const std::vector<saker::Port>& inputs = network().graph().inputs;
  const auto image = std::ranges::find_if(inputs, [](const saker::Port& input) {
    return input.name != kImageInfoInput && input.name != kTargetSizeInput;
  });
  require(image != inputs.end(), "the network has no input for an image");
  return *image;
}

bool Model::Impl::hasInput(std::string_view name) {
  return std::ranges::count(network().graph().inputs, name, &saker::Port::name) > 0;
}

void Model::Impl::setSize(cv::Size size) { params.size = size.empty() ? declaredSize : size; }

cv::Size Model::Impl::setFrame(cv::InputArray frame) {
  const std::string input = imageInput().name;
  const cv::Size size = params.size;
  require(!size.empty(), "the model declares no size for input '", input, "': call setInputSize");
  net.setInputImage(frame, params, input);
  if (hasInput(kImageInfoInput)) {
    constexpr float kUsualScale = 1.6F;  // cv::dnn's, which only sets the least size of a proposal
    net.setInput(cv::Matx13f(size.height, size.width, kUsualScale), kImageInfoInput);
  }
  if (hasInput(kTargetSizeInput))
    net.setInput(cv::Matx12f(size.width, size.height), kTargetSizeInput);
  return frame.size();
}

cv::Mat Model::Impl::onlyOutput(cv::InputArray frame) {
  const Turns::Turn turn = detail::Access::takeTurn(net);
  setFrame(frame);
  require(outputNames.size() == 1, "expected one output, found ", outputNames.size(),
          ": choose it with setOutputNames");
  cv::Mat output = net.forward(outputNames[0]);
  require(!output.empty(), "the output '", outputNames[0], "' is empty");
  return output;
}

BoxChoice Model::Impl::mappingTo(cv::Size frame, cv::Size extent) const {
  const ImageFit fit = fitImage(frame, params.size, params.paddingmode);
  const auto single = [](double value) { return static_cast<float>(value); };
  return {.frameSize = {single(frame.width), single(frame.height)},
          .scale = {single(fit.step[0] * params.size.width / extent.width),
                    single(fit.step[1] * params.size.height / extent.height)},
          .offset = {single(-fit.area.x * fit.step[0]), single(-fit.area.y * fit.step[1])}};
}

Model::Model() : Model(Net()) {}
Model::Model(const cv::String& model, const cv::String& config) : Model(readNet(model, config)) {}
Model::Model(const Net& network) : impl(std::make_shared<Impl>(network)) {}

Model& Model::setInputSize(const cv::Size& size) {
  impl->setSize(size);
  return *this;
}

Model& Model::setInputMean(const cv::Scalar& mean) {
  impl->params.mean = mean;
  return *this;
}

Model& Model::setInputScale(const cv::Scalar& scale) {
  impl->params.scalefactor = scale.isReal() ? cv::Scalar::all(scale[0]) : scale;
  return *this;
}

Model& Model::setInputCrop(bool crop) {
  impl->params.paddingmode = crop ? DNN_PMODE_CROP_CENTER : DNN_PMODE_NULL;
  return *this;
}

Model& Model::setInputSwapRB(bool swapRB) {
  impl->params.swapRB = swapRB;
  return *this;
}

void Model::setInputParams(double scale, const cv::Size& size, const cv::Scalar& mean, bool swapRB,
                           bool crop) {
  setInputScale(scale).setInputSize(size).setInputMean(mean).setInputSwapRB(swapRB).setInputCrop(
      crop);
}

void Model::setInputParams(const Image2BlobParams& params) {
  impl->params = params;
  impl->setSize(params.size);
}

const Image2BlobParams& Model::getInputParams() const { return impl->params; }

Model& Model::setOutputNames(const std::vector<cv::String>& outNames) {
  require(!outNames.empty(), "setOutputNames was given an empty list");
  for (const std::string& name : outNames) impl->network().graph().findTensor(name);
  impl->outputNames = outNames;
  impl->detectorOutputs.reset();
  return *this;
}

void Model::predict(cv::InputArray frame, cv::OutputArrayOfArrays outs) const {
  const Turns::Turn turn = detail::Access::takeTurn(impl->net);
  impl->setFrame(frame);
  impl->net.forward(outs, impl->outputNames);
}

Model& Model::setPreferableBackend(Backend backendId) {
  impl->net.setPreferableBackend(backendId);
  return *this;
}

Model& Model::setPreferableTarget(Target targetId) {
  impl->net.setPreferableTarget(targetId);
  return *this;
}

Model& Model::enableWinograd(bool useWinograd) {
  getNetwork_().enableWinograd(useWinograd);
  return *this;
}

Net& Model::getNetwork_() const { return impl->net; }

ClassificationModel::ClassificationModel() = default;
ClassificationModel::ClassificationModel(const cv::String& model, const cv::String& config)
    : Model(model, config) {}
ClassificationModel::ClassificationModel(const Net& network) : Model(network) {}

ClassificationModel& ClassificationModel::setEnableSoftmaxPostProcessing(bool enable) {
  impl->softmax = enable;
  return *this;
}

bool ClassificationModel::getEnableSoftmaxPostProcessing() const { return impl->softmax; }

std::pair<int, float> ClassificationModel::classify(cv::InputArray frame) {
  const cv::Mat output = impl->onlyOutput(frame);
  const std::span scores(output.ptr<float>(), output.total());
  const auto best = std::ranges::max_element(scores);
  const auto classId = static_cast<int>(best - scores.begin());
  if (!impl->softmax) return {classId, *best};
  double sum = 0;
  for (const float score : scores) sum += std::exp(score - *best);
  return {classId, static_cast<float>(1 / sum)};
}

void ClassificationModel::classify(cv::InputArray frame, int& classId, float& conf) {
  std::tie(classId, conf) = classify(frame);
}

KeypointsModel::KeypointsModel(const cv::String& model, const cv::String& config)
    : Model(model, config) {}
KeypointsModel::KeypointsModel(const Net& network) : Model(network) {}

std::vector<cv::Point2f> KeypointsModel::estimate(cv::InputArray frame, float thresh) {
  cv::Mat output = impl->onlyOutput(frame);
  require(output.dims == 4 || (output.dims == 3 && output.size[2] >= 2),
          "expected heat maps [1,P,H,W] or points [1,P,2], found ", shapeOfMat(output));
  std::vector<cv::Point2f> points;
  if (output.dims == 3) {
    for (int i = 0; i < output.size[1]; ++i) points.push_back(*output.ptr<cv::Point2f>(0, i));
    return points;
  }
  if (impl->params.datalayout == DNN_LAYOUT_NHWC) {
    const saker::Tensor last(DType::Float32, shapeOfMat(output), {Memory(), output.data});
    cv::Mat first;
    copyToMat(Array::of(last.transposed({0, 3, 1, 2})), first);
    output = first;
  }
  const cv::Size size(output.size[3], output.size[2]);
  const BoxChoice toFrame = impl->mappingTo(frame.size(), size);
  for (int i = 0; i + 1 < output.size[1]; ++i) {
    double height = 0;
    cv::Point peak;
    cv::minMaxLoc(cv::Mat(size, CV_32F, output.ptr(0, i)), nullptr, &height, nullptr, &peak);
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
  require(!impl->outputNames.empty(), "the model declares no output: name one with setOutputNames");
  const std::string& scores = impl->outputNames[0];
  const int64_t axis = impl->params.datalayout == DNN_LAYOUT_NHWC ? -1 : 1;
  const auto chooseClasses = [&](Graph& graph) {
    Builder build = builderAfter(graph, scores);
    const ValueId best = build.add(ops::ArgReduce{.axis = axis, .keepDims = false},
                                   {graph.findTensor(scores).value});
    build.nameTensor(kClasses[0], build.cast(best, DType::Int32));
  };
  const Array& classes =
      impl->network().runExtended({text("segment ", axis, scores), chooseClasses}, {}, kClasses)[0];
  require(classes.shape.size() == 3 && classes.bytes() > 0, "expected the output '", scores,
          "' to have four axes, with a score for each class and pixel");
  const cv::Mat wide(static_cast<int>(classes.shape[1]), static_cast<int>(classes.shape[2]), CV_32S,
                     classes.memory.get());
  const double last = cv::norm(wide, cv::NORM_INF);
  require(last <= UINT8_MAX, "class ", last, " does not fit an 8-bit mask: use predict");
  wide.convertTo(mask, CV_8U);
}

}  // namespace saker::dnn
