// What a Layer does unless it is overridden, and the factory.
#include "import/built_in_layers.hpp"
#include "layers/hosted_layer.hpp"
#include "saker/dnn/all_layers.hpp"

namespace saker::dnn {
namespace {

std::vector<cv::Mat> matsIn(cv::InputArrayOfArrays arrays) {
  std::vector<cv::Mat> mats;
  if (arrays.kind() != cv::_InputArray::NONE) arrays.getMatVector(mats);
  return mats;
}

std::vector<cv::Mat*> addressesOf(std::vector<cv::Mat>& mats) {
  std::vector<cv::Mat*> addresses;
  addresses.reserve(mats.size());
  for (cv::Mat& mat : mats) addresses.push_back(&mat);
  return addresses;
}

struct RegisteredConstructor {
  LayerFactory::Constructor constructor;

  std::shared_ptr<CustomLayer> operator()(const LayerDefinition& definition) const {
    return std::make_shared<HostedLayer>(definition, constructor);
  }
};

}  // namespace

Layer::Layer() = default;
Layer::Layer(const LayerParams& params) { setParamsFrom(params); }
Layer::~Layer() = default;

void Layer::setParamsFrom(const LayerParams& params) {
  blobs = params.blobs;
  name = params.name;
  type = params.type;
}

bool Layer::getMemoryShapes(const std::vector<MatShape>& inputs, int requiredOutputs,
                            std::vector<MatShape>& outputs,
                            std::vector<MatShape>& /*internals*/) const {
  require(!inputs.empty(), "a layer with no inputs must override getMemoryShapes");
  outputs.assign(std::max<size_t>(std::max(requiredOutputs, 0), inputs.size()), inputs[0]);
  return false;
}

bool Layer::updateMemoryShapes(const std::vector<MatShape>& /*inputs*/) { return true; }

void Layer::finalize(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs) {
  std::vector<cv::Mat> read = matsIn(inputs);
  std::vector<cv::Mat> written = matsIn(outputs);
  finalize(addressesOf(read), written);
}

void Layer::finalize(const std::vector<cv::Mat*>& /*inputs*/, std::vector<cv::Mat>& /*outputs*/) {}

void Layer::finalize(const std::vector<cv::Mat>& inputs, std::vector<cv::Mat>& outputs) {
  finalize(cv::_InputArray(inputs), cv::_OutputArray(outputs));
}

std::vector<cv::Mat> Layer::finalize(const std::vector<cv::Mat>& inputs) {
  std::vector<cv::Mat> outputs;
  finalize(inputs, outputs);
  return outputs;
}

void Layer::forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
                    cv::OutputArrayOfArrays internals) {
  forward_fallback(inputs, outputs, internals);
}

void Layer::forward_fallback(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
                             cv::OutputArrayOfArrays internals) {
  std::vector<cv::Mat> read = matsIn(inputs);
  std::vector<cv::Mat> written = matsIn(outputs);
  std::vector<cv::Mat> scratch = matsIn(internals);
  std::vector<cv::Mat*> addresses = addressesOf(read);
  forward(addresses, written, scratch);
  outputs.assign(written);
}

void Layer::forward(std::vector<cv::Mat*>& /*inputs*/, std::vector<cv::Mat>& /*outputs*/,
                    std::vector<cv::Mat>& /*internals*/) {
  fail("the layer type '", type, "' does not override forward, so it cannot run on the CPU");
}

void Layer::run(const std::vector<cv::Mat>& inputs, std::vector<cv::Mat>& outputs,
                std::vector<cv::Mat>& internals) {
  finalize(inputs, outputs);
  forward(inputs, outputs, internals);
}

CudaMode Layer::cudaMode() const { return CudaMode::None; }

void Layer::forwardCuda(const std::vector<Tensor>& /*inputs*/,
                        const std::vector<Tensor>& /*outputs*/,
                        const std::vector<Tensor>& /*internals*/, CUstream_st* /*stream*/) {
  fail("the layer type '", type, "' overrides cudaMode, but not forwardCuda");
}

int64_t Layer::getFLOPS(const std::vector<MatShape>& /*inputs*/,
                        const std::vector<MatShape>& /*outputs*/) const {
  return 0;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): overrides have OpenCV's signature
int Layer::inputNameToIndex(cv::String /*inputName*/) { return -1; }
int Layer::outputNameToIndex(const cv::String& /*outputName*/) { return 0; }

bool Layer::supportBackend(int backendId) {
  return backendId == DNN_BACKEND_OPENCV ||
         (backendId == DNN_BACKEND_CUDA && cudaMode() != CudaMode::None);
}

void LayerFactory::registerLayer(const cv::String& type, Constructor constructor) {
  require(!type.empty() && constructor != nullptr, "a layer type needs a name and a constructor");
  pushCustomType(type, RegisteredConstructor{constructor});
}

void LayerFactory::unregisterLayer(const cv::String& type) { popCustomType(type); }

bool LayerFactory::isLayerRegistered(const std::string& type) {
  return findCustomType(type) || isBuiltInLayerType(type);
}

cv::Ptr<Layer> LayerFactory::createLayerInstance(const cv::String& type, LayerParams& params) {
  const CustomLayerMaker maker = findCustomType(type);
  if (const auto* registered = maker.target<RegisteredConstructor>()) {
    return registered->constructor(params);
  }
  if (!isBuiltInLayerType(type)) return {};
  return cv::makePtr<BuiltInLayer>(type, params);
}

}  // namespace saker::dnn
