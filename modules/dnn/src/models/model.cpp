// Model, and ClassificationModel.
#include <algorithm>

#include "images/image_fitting.hpp"
#include "inference/mats.hpp"
#include "models/model_impl.hpp"
#include "saker/dnn/read.hpp"
#include "vision/element_tracer.hpp"

namespace saker::dnn {
namespace {

bool endsInProbabilities(Model::Impl& model) {
  if (!model.givesProbabilities) {
    const Graph sized = model.sizedGraph(model.outputNames, model.params.size);
    const ValueId scores = sized.outputs[0].value;
    const Ints first(sized.info(scores).shape.value_or(Shape()).size(), 0);
    model.givesProbabilities = ElementTracer(sized).factsOf(scores, first).isProbability();
  }
  return *model.givesProbabilities;
}

}  // namespace

Net preferring(Net net, int backend, int target) {
  net.setPreferableBackend(backend);
  net.setPreferableTarget(target);
  return net;
}

void checkOutput(const cv::Mat& output, const std::string& name) {
  require(!output.empty(), "the output '", name, "' is empty");
  require(std::none_of(output.ptr<float>(), output.ptr<float>() + output.total(),
                       [](float value) { return std::isnan(value); }),
          "the output '", name, "' holds a NaN");
}

Model::Impl::Impl(const Net& network) : net(network) {
  if (net.empty()) return;
  outputNames = net.getUnconnectedOutLayersNames();
  if (net.getInputPorts().empty()) return;
  const Shape shape = imageInput().declaredShape.value_or(Shape());
  if (shape.size() != 4) return;
  const bool channelsLast = hasChannelsLast(shape);
  if (channelsLast) params.datalayout = DNN_LAYOUT_NHWC;
  const cv::Size size(cv::saturate_cast<int>(shape[channelsLast ? 2 : 3]),
                      cv::saturate_cast<int>(shape[channelsLast ? 1 : 2]));
  if (!size.empty()) params.size = declaredSize = size;
}

const GraphPort& Model::Impl::imageInput() {
  const std::vector<GraphPort>& inputs = network().graph().inputs;
  const auto image = std::ranges::find_if(inputs, [](const GraphPort& input) {
    return input.name != kImageInfoInput && input.name != kTargetSizeInput;
  });
  require(image != inputs.end(), "the network has no input for an image");
  return *image;
}

bool Model::Impl::hasInput(std::string_view name) {
  return std::ranges::count(network().graph().inputs, name, &GraphPort::name) > 0;
}

void Model::Impl::setSize(cv::Size size) { params.size = size.empty() ? declaredSize : size; }

cv::Size Model::Impl::setFrame(cv::InputArray frame) {
  const std::string input = imageInput().name;
  const cv::Size size = params.size;
  require(!size.empty(), "the model declares no size for input '", input, "': call setInputSize");
  net.setInputImage(frame, params, input);
  if (hasInput(kImageInfoInput)) {
    net.setInput(cv::Matx13f(size.height, size.width, kImageInfoScale), kImageInfoInput);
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
  checkOutput(output, outputNames[0]);
  return output;
}

Graph Model::Impl::sizedGraph(const Names& outputs, cv::Size size) {
  constexpr int64_t kUsualChannels = 3;
  const Graph& graph = network().graph();
  std::vector<std::optional<InputSpec>> inputs;
  for (const GraphPort& input : graph.inputs) {
    const std::optional<Shape> set = network().inputs.shapeOf(inputs.size());
    std::optional<Shape> shape = set ? set : defaultShape(input);
    if (input.name == kImageInfoInput) shape = {1, 3};
    if (&input == &imageInput()) {
      const Shape known = set.value_or(input.declaredShape.value_or(Shape()));
      const int64_t channels =
          known.size() == 4 ? known[params.datalayout == DNN_LAYOUT_NHWC ? 3 : 1] : kUnknown;
      shape = blobShape(1, channels > 0 ? channels : kUsualChannels, size, params.datalayout);
    }
    inputs.emplace_back();
    if (shape) inputs.back() = {computedAs(input.storedType), *shape};
  }
  return saker::sizedGraph(graph, inputs, outputs, size);
}

void Model::Impl::forgetOutputs() {
  detectorOutputs.reset();
  segmentCoding.reset();
  heatMapAxis.reset();
  givesProbabilities.reset();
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
  impl->params.scalefactor = scaleOfEachChannel(scale);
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
  if (params.datalayout != impl->params.datalayout) impl->forgetOutputs();
  impl->params = params;
  impl->setSize(params.size);
}

const Image2BlobParams& Model::getInputParams() const { return impl->params; }

Model& Model::setOutputNames(const std::vector<cv::String>& outNames) {
  require(!outNames.empty(), "setOutputNames was given an empty list");
  for (const std::string& name : outNames) impl->network().graph().findTensor(name);
  impl->outputNames = outNames;
  impl->outputsAreChosen = true;
  impl->forgetOutputs();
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
  const Turns::Turn turn = detail::Access::takeTurn(impl->net);
  const cv::Mat output = impl->onlyOutput(frame);
  const Shape shape = layoutOf(output).shape;
  require(std::ranges::max(shape) == elementCount(shape), "expected the output '",
          impl->outputNames[0], "' to have one score for each class, found ", shape);
  const std::span scores(output.ptr<float>(), output.total());
  const auto best = std::ranges::max_element(scores);
  const auto classId = static_cast<int>(best - scores.begin());
  if (!impl->softmax || endsInProbabilities(*impl)) return {classId, *best};
  double sum = 0;
  for (const float score : scores) sum += std::exp(score - *best);
  return {classId, static_cast<float>(1 / sum)};
}

void ClassificationModel::classify(cv::InputArray frame, int& classId, float& conf) {
  std::tie(classId, conf) = classify(frame);
}

}  // namespace saker::dnn
