// Reading models from files and from memory. A buffer is not needed after the call.
#pragma once

#include "saker/dnn/net.hpp"

namespace saker::dnn {

/// Reads `.saker`; `.onnx`; `.pb` with or without `.pbtxt`; `.weights` with `.cfg`; or
/// `.caffemodel` with `.prototxt`, in either order. `framework` is "saker", "onnx", "tensorflow",
/// "darknet" or "caffe", for files whose names don't tell.
SAKER_API Net readNet(const cv::String& model, const cv::String& config = "",
                      const cv::String& framework = "");
SAKER_API Net readNet(const cv::String& framework, const std::vector<uchar>& bufferModel,
                      const std::vector<uchar>& bufferConfig = std::vector<uchar>());

/// External data is read from the model's folder, so a model in memory can have none.
SAKER_API Net readNetFromONNX(const cv::String& onnxFile);
SAKER_API Net readNetFromONNX(const std::vector<uchar>& buffer);
SAKER_API Net readNetFromONNX(const char* buffer, size_t sizeBuffer);

/// A frozen graph. With a text graph, the structure comes from the text.
SAKER_API Net readNetFromTensorflow(const cv::String& model,
                                    const cv::String& config = cv::String());
SAKER_API Net readNetFromTensorflow(const std::vector<uchar>& bufferModel,
                                    const std::vector<uchar>& bufferConfig = std::vector<uchar>());
SAKER_API Net readNetFromTensorflow(const char* bufferModel, size_t lenModel,
                                    const char* bufferConfig = nullptr, size_t lenConfig = 0);

SAKER_API Net readNetFromDarknet(const cv::String& cfgFile,
                                 const cv::String& darknetModel = cv::String());
SAKER_API Net readNetFromDarknet(const std::vector<uchar>& bufferCfg,
                                 const std::vector<uchar>& bufferModel = std::vector<uchar>());
SAKER_API Net readNetFromDarknet(const char* bufferCfg, size_t lenCfg,
                                 const char* bufferModel = nullptr, size_t lenModel = 0);

SAKER_API Net readNetFromCaffe(const cv::String& prototxt,
                               const cv::String& caffeModel = cv::String());
SAKER_API Net readNetFromCaffe(const std::vector<uchar>& bufferProto,
                               const std::vector<uchar>& bufferModel = std::vector<uchar>());
SAKER_API Net readNetFromCaffe(const char* bufferProto, size_t lenProto,
                               const char* bufferModel = nullptr, size_t lenModel = 0);

}  // namespace saker::dnn
