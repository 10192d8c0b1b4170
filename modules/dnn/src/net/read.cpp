// The readNet family.
#include "saker/dnn/read.hpp"

#include <unistd.h>

#include "core/exact_conversion.hpp"
#include "core/letters.hpp"
#include "import/import.hpp"
#include "layers/layer_params.hpp"
#include "net/access.hpp"
#include "net/graph_editor.hpp"

namespace saker::dnn {
namespace {

Net netOf(LoadedModel model) {
  if (!model.isEngineFile) warnOfIdleRegistrations(*model.graph);
  return detail::Access::makeNet(std::move(model));
}

// In cv::dnn, these two readers have codes of their own for a file that they cannot open.
void giveCodeIfUnopened(cv::Exception& error, const std::filesystem::path& file,
                        const std::string& format) {
  if (file.empty() || access(file.c_str(), R_OK) == 0) return;
  const std::string kind = inLowerCase(format.empty() ? file.extension().string() : format);
  if (kind == "onnx" || kind == ".onnx") error.code = cv::Error::StsBadArg;
  if (kind == "darknet" || kind == ".cfg" || kind == ".weights") {
    error.code = cv::Error::StsParseError;
  }
}

Net fromFiles(const std::string& model, const std::string& config, const std::string& format) try {
  return netOf(readModelFiles(model, config, format));
} catch (cv::Exception& error) {
  giveCodeIfUnopened(error, model, format);
  giveCodeIfUnopened(error, config, format);
  throw;
}

Net fromMemory(const std::string& format, std::string_view weights, std::string_view config = {}) {
  return netOf(readModelBytes(format, weights, config));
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
  return fromFiles(model, config, framework);
}

Net readNet(const cv::String& framework, const std::vector<uchar>& bufferModel,
            const std::vector<uchar>& bufferConfig) {
  return fromMemory(framework, bytesOf(bufferModel), bytesOf(bufferConfig));
}

Net readNetFromONNX(const cv::String& onnxFile) { return fromFiles(onnxFile, {}, "onnx"); }

Net readNetFromONNX(const std::vector<uchar>& buffer) {
  return fromMemory("onnx", bytesOf(buffer));
}

Net readNetFromONNX(const char* buffer, size_t sizeBuffer) {
  return fromMemory("onnx", bytesOf(buffer, sizeBuffer));
}

Net readNetFromTensorflow(const cv::String& model, const cv::String& config) {
  return fromFiles(model, config, "tensorflow");
}

Net readNetFromTensorflow(const std::vector<uchar>& bufferModel,
                          const std::vector<uchar>& bufferConfig) {
  return fromMemory("tensorflow", bytesOf(bufferModel), bytesOf(bufferConfig));
}

Net readNetFromTensorflow(const char* bufferModel, size_t lenModel, const char* bufferConfig,
                          size_t lenConfig) {
  return fromMemory("tensorflow", bytesOf(bufferModel, lenModel), bytesOf(bufferConfig, lenConfig));
}

Net readNetFromTFLite(const cv::String& model) { return fromFiles(model, {}, "tflite"); }

Net readNetFromTFLite(const std::vector<uchar>& bufferModel) {
  return fromMemory("tflite", bytesOf(bufferModel));
}

Net readNetFromTFLite(const char* bufferModel, size_t lenModel) {
  return fromMemory("tflite", bytesOf(bufferModel, lenModel));
}

Net readNetFromDarknet(const cv::String& cfgFile, const cv::String& darknetModel) {
  return fromFiles(darknetModel, cfgFile, "darknet");
}

Net readNetFromDarknet(const std::vector<uchar>& bufferCfg, const std::vector<uchar>& bufferModel) {
  return fromMemory("darknet", bytesOf(bufferModel), bytesOf(bufferCfg));
}

Net readNetFromDarknet(const char* bufferCfg, size_t lenCfg, const char* bufferModel,
                       size_t lenModel) {
  return fromMemory("darknet", bytesOf(bufferModel, lenModel), bytesOf(bufferCfg, lenCfg));
}

Net readNetFromCaffe(const cv::String& prototxt, const cv::String& caffeModel) {
  return fromFiles(caffeModel, prototxt, "caffe");
}

Net readNetFromCaffe(const std::vector<uchar>& bufferProto, const std::vector<uchar>& bufferModel) {
  return fromMemory("caffe", bytesOf(bufferModel), bytesOf(bufferProto));
}

Net readNetFromCaffe(const char* bufferProto, size_t lenProto, const char* bufferModel,
                     size_t lenModel) {
  return fromMemory("caffe", bytesOf(bufferModel, lenModel), bytesOf(bufferProto, lenProto));
}

Net readNetFromTorch(const cv::String& /*model*/, bool /*isBinary*/, bool /*evaluate*/) {
  refuseFormat("Torch7", "load the weights in PyTorch and export the model to ONNX");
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

cv::Mat readTensorFromONNX(const cv::String& path) try {
  HostTensor values = readTensorFile(path);
  if (isInteger(values.type()) && sizeOf(values.type()) > 1) {
    values = withContext([&] { return text("'", path, "'"); },
                         [&] { return convertedExactly(values, DType::Int32); });
  }
  cv::Mat mat = matOfBlob(values);
  if (mat.depth() == CV_64F) mat.convertTo(mat, CV_32F);
  return mat;
} catch (cv::Exception& error) {
  giveCodeIfUnopened(error, path, "onnx");
  throw;
}

}  // namespace saker::dnn
