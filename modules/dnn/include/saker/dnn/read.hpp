// Reading models from files and from memory. A buffer is not needed after the call.
#pragma once

#include "saker/dnn/net.hpp"

namespace saker::dnn {

/// Reads `.saker`; `.onnx`; `.tflite`; `.pb` with or without `.pbtxt`; `.weights` with `.cfg`; or
/// `.caffemodel` with `.prototxt`, in either order. `framework` is "saker", "onnx", "tensorflow",
/// "tflite", "darknet" or "caffe", for files whose names don't tell.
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

/// Callers pass and receive images as NCHW, although the file has them as NHWC.
SAKER_API Net readNetFromTFLite(const cv::String& model);
SAKER_API Net readNetFromTFLite(const std::vector<uchar>& bufferModel);
SAKER_API Net readNetFromTFLite(const char* bufferModel, size_t lenModel);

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

/// Saker does not read these formats. Each call throws, and says how to convert the model.
SAKER_API Net readNetFromTorch(const cv::String& model, bool isBinary = true, bool evaluate = true);
SAKER_API Net readNetFromModelOptimizer(const cv::String& xml, const cv::String& bin = "");
SAKER_API Net readNetFromModelOptimizer(const std::vector<uchar>& bufferModelConfig,
                                        const std::vector<uchar>& bufferWeights);
SAKER_API Net readNetFromModelOptimizer(const uchar* bufferModelConfigPtr,
                                        size_t bufferModelConfigSize, const uchar* bufferWeightsPtr,
                                        size_t bufferWeightsSize);

/// An ONNX tensor in a `.pb` file. Integers that are wider than 8 bits come as CV_32S, Int8 and
/// UInt8 as CV_8S and CV_8U, and floating-point types as CV_32F. Throws for an integer that does
/// not fit.
SAKER_API cv::Mat readTensorFromONNX(const cv::String& path);

/// Has no effect: the error for a model always lists all of its unsupported layers.
inline void enableModelDiagnostics(bool /*isDiagnosticsMode*/) {}

}  // namespace saker::dnn
