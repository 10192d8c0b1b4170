// The readNet family.
#include "saker/dnn/read.hpp"

#include <cctype>

#include "core/exact_conversion.hpp"
#include "core/letters.hpp"
#include "dnn/access.hpp"
#include "engine_file/engine_file.hpp"
#include "engine_files.hpp"
#include "graph_editor.hpp"
#include "import/import.hpp"
#include "layer_params.hpp"

namespace saker::dnn {
namespace {

constexpr std::string_view kEngineFramework = "saker";

ModelFormat formatNamed(const std::string& framework) {
  const std::string name = inLowerCase(framework);
  if (name == "onnx") return ModelFormat::Onnx;
  if (name == "tensorflow") return ModelFormat::TensorFlow;
  if (name == "darknet") return ModelFormat::Darknet;
  if (name == "caffe") return ModelFormat::Caffe;
  fail("unknown framework '", framework, "'; expected saker, onnx, tensorflow, darknet or caffe");
}

Net fromImported(Graph graph) {
  warnOfIdleRegistrations(graph);
  return detail::Access::makeNet(std::move(graph));
}

Net fromFiles(const std::string& model, const std::string& config,
              std::optional<ModelFormat> format) {
  const FilesRead read;
  Net net = fromImported(model.empty() ? importModelFiles(config, {}, format)
                                       : importModelFiles(model, config, format));
  detail::Access::filesOf(net) = {read.files()};
  return net;
}

Net fromMemory(ModelFormat format, std::string_view weights, std::string_view config = {}) {
  return fromImported(importModel(format, {weights, config}));
}

std::string_view bytesOf(const char* buffer, size_t size) {
  require(buffer != nullptr || size == 0, "a buffer of ", size, " bytes is null");
  return {buffer, size};
}

std::string_view bytesOf(const std::vector<uchar>& buffer) {
  return {reinterpret_cast<const char*>(buffer.data()), buffer.size()};
}

[[noreturn]] void refuseFormat(std::string_view format, std::string_view advice) {
  fail("Saker does not read ", format, " models; ", advice);
}

}  // namespace

Net readNet(const cv::String& model, const cv::String& config, const cv::String& framework) {
  if (framework.empty() ? isEngineFile(model) : inLowerCase(framework) == kEngineFramework) {
    require(config.empty(), "an engine file stands alone, but '", config, "' was given with it");
    return netFromEngineFile(model);
  }
  return fromFiles(model, config,
                   framework.empty() ? std::nullopt : std::optional(formatNamed(framework)));
}

Net readNet(const cv::String& framework, const std::vector<uchar>& bufferModel,
            const std::vector<uchar>& bufferConfig) {
  if (inLowerCase(framework) == kEngineFramework) {
    require(bufferConfig.empty(), "an engine file stands alone, but a second buffer was given");
    return netFromEngineBytes(bytesOf(bufferModel));
  }
  return fromMemory(formatNamed(framework), bytesOf(bufferModel), bytesOf(bufferConfig));
}

Net readNetFromONNX(const cv::String& onnxFile) {
  return fromFiles(onnxFile, {}, ModelFormat::Onnx);
}

Net readNetFromONNX(const std::vector<uchar>& buffer) {
  return fromMemory(ModelFormat::Onnx, bytesOf(buffer));
}

Net readNetFromONNX(const char* buffer, size_t sizeBuffer) {
  return fromMemory(ModelFormat::Onnx, bytesOf(buffer, sizeBuffer));
}

Net readNetFromTensorflow(const cv::String& model, const cv::String& config) {
  return fromFiles(model, config, ModelFormat::TensorFlow);
}

Net readNetFromTensorflow(const std::vector<uchar>& bufferModel,
                          const std::vector<uchar>& bufferConfig) {
  return fromMemory(ModelFormat::TensorFlow, bytesOf(bufferModel), bytesOf(bufferConfig));
}

Net readNetFromTensorflow(const char* bufferModel, size_t lenModel, const char* bufferConfig,
                          size_t lenConfig) {
  return fromMemory(ModelFormat::TensorFlow, bytesOf(bufferModel, lenModel),
                    bytesOf(bufferConfig, lenConfig));
}

Net readNetFromDarknet(const cv::String& cfgFile, const cv::String& darknetModel) {
  return fromFiles(darknetModel, cfgFile, ModelFormat::Darknet);
}

Net readNetFromDarknet(const std::vector<uchar>& bufferCfg, const std::vector<uchar>& bufferModel) {
  return fromMemory(ModelFormat::Darknet, bytesOf(bufferModel), bytesOf(bufferCfg));
}

Net readNetFromDarknet(const char* bufferCfg, size_t lenCfg, const char* bufferModel,
                       size_t lenModel) {
  return fromMemory(ModelFormat::Darknet, bytesOf(bufferModel, lenModel),
                    bytesOf(bufferCfg, lenCfg));
}

Net readNetFromCaffe(const cv::String& prototxt, const cv::String& caffeModel) {
  return fromFiles(caffeModel, prototxt, ModelFormat::Caffe);
}

Net readNetFromCaffe(const std::vector<uchar>& bufferProto, const std::vector<uchar>& bufferModel) {
  return fromMemory(ModelFormat::Caffe, bytesOf(bufferModel), bytesOf(bufferProto));
}

Net readNetFromCaffe(const char* bufferProto, size_t lenProto, const char* bufferModel,
                     size_t lenModel) {
  return fromMemory(ModelFormat::Caffe, bytesOf(bufferModel, lenModel),
                    bytesOf(bufferProto, lenProto));
}

Net readNetFromTorch(const cv::String& /*model*/, bool /*isBinary*/, bool /*evaluate*/) {
  refuseFormat("Torch7", "load the weights in PyTorch and export the model to ONNX");
}

Net readNetFromTFLite(const cv::String& /*model*/) {
  refuseFormat("TensorFlow Lite",
               "convert with `python -m tf2onnx.convert --tflite FILE --output model.onnx`");
}

Net readNetFromTFLite(const std::vector<uchar>& /*bufferModel*/) {
  return readNetFromTFLite(cv::String());
}

Net readNetFromTFLite(const char* /*bufferModel*/, size_t /*lenModel*/) {
  return readNetFromTFLite(cv::String());
}

Net readNetFromModelOptimizer(const cv::String& /*xml*/, const cv::String& /*bin*/) {
  refuseFormat("OpenVINO", "read the model that was converted to that format");
}

Net readNetFromModelOptimizer(const std::vector<uchar>& /*bufferModelConfig*/,
                              const std::vector<uchar>& /*bufferWeights*/) {
  return readNetFromModelOptimizer(cv::String());
}

Net readNetFromModelOptimizer(const uchar* /*bufferModelConfigPtr*/,
                              size_t /*bufferModelConfigSize*/, const uchar* /*bufferWeightsPtr*/,
                              size_t /*bufferWeightsSize*/) {
  return readNetFromModelOptimizer(cv::String());
}

cv::Mat readTensorFromONNX(const cv::String& path) {
  HostTensor values = readTensorFile(path);
  if (isInteger(values.type()) && sizeOf(values.type()) > 1) {
    values = withContext([&] { return text("'", path, "'"); },
                         [&] { return convertedExactly(values, DType::Int32); });
  }
  cv::Mat mat = matOfBlob(values);
  if (mat.depth() == CV_64F) mat.convertTo(mat, CV_32F);
  return mat;
}

}  // namespace saker::dnn
