// Layers: what a network is made of, and how to add a type of your own.
#pragma once

#include "saker/dnn/dict.hpp"
#include "saker/dnn/tensor.hpp"

struct CUstream_st;  // a cudaStream_t points to one

namespace saker::dnn {

using MatShape = std::vector<int>;

/// All that a layer is made from.
class SAKER_API LayerParams : public Dict {
 public:
  std::vector<cv::Mat> blobs;  ///< its weights
  cv::String name;
  cv::String type;
};

/// How a custom layer runs in a network on the GPU.
enum class CudaMode {
  None,    ///< on the CPU, as a fallback
  Direct,  ///< forwardCuda is called in every forward, and may allocate and wait
  /// forwardCuda may be called once, while the stream is captured into a CUDA graph that later
  /// forwards replay. It must only queue work on that stream. Tuning may run it on random inputs.
  Recorded,
};

/// The base of custom layers, and what Net::getLayer gives. A network makes one instance for each
/// custom layer, shares it with the networks from Net::share, and calls it on one thread at a time.
/// Inputs and outputs are dense CV_32F on every target.
class SAKER_API Layer : public cv::Algorithm {
 public:
  Layer();
  /// Both take the name, the type and the blobs.
  explicit Layer(const LayerParams& params);
  void setParamsFrom(const LayerParams& params);
  ~Layer() override;

  /// Sets the shapes of the outputs and of any scratch blobs. `requiredOutputs` is how many the
  /// network reads. The number of outputs and of their axes must not depend on the sizes. Returning
  /// true lets forward find its input in the output's memory. By default every output has the
  /// first input's shape.
  virtual bool getMemoryShapes(const std::vector<MatShape>& inputs, int requiredOutputs,
                               std::vector<MatShape>& outputs,
                               std::vector<MatShape>& internals) const;
  /// Called before finalize.
  virtual bool updateMemoryShapes(const std::vector<MatShape>& inputs);
  /// Called before the first forward, and whenever the shapes differ from the last call's. Only
  /// the Mats' sizes are meaningful.
  virtual void finalize(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs);
  /// Fills the outputs, which are allocated, and leaves the inputs as they are.
  virtual void forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
                       cv::OutputArrayOfArrays internals);

  /// Override both to run on the GPU. The tensors are dense Float32 in device memory, and valid
  /// for the work that is queued on `stream` during the call. `internals` keep no values between
  /// forwards. The network's GPU is current.
  virtual CudaMode cudaMode() const;
  virtual void forwardCuda(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                           const std::vector<Tensor>& internals, CUstream_st* stream);

  /// For Net::getFLOPS. The default is 0.
  virtual int64_t getFLOPS(const std::vector<MatShape>& inputs,
                           const std::vector<MatShape>& outputs) const;
  /// For the names of pins in Net::connect. The defaults are -1 and 0.
  virtual int inputNameToIndex(cv::String inputName);
  virtual int outputNameToIndex(const cv::String& outputName);
  /// By default the CPU, and CUDA unless cudaMode() is None. The network does not ask.
  virtual bool supportBackend(int backendId);

  // OpenCV's older forms. By default, finalize and forward call the two virtual ones.

  virtual void finalize(const std::vector<cv::Mat*>& inputs, std::vector<cv::Mat>& outputs);
  virtual void forward(std::vector<cv::Mat*>& inputs, std::vector<cv::Mat>& outputs,
                       std::vector<cv::Mat>& internals);
  void finalize(const std::vector<cv::Mat>& inputs, std::vector<cv::Mat>& outputs);
  std::vector<cv::Mat> finalize(const std::vector<cv::Mat>& inputs);
  void forward_fallback(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
                        cv::OutputArrayOfArrays internals);
  /// finalize, then forward.
  void run(const std::vector<cv::Mat>& inputs, std::vector<cv::Mat>& outputs,
           std::vector<cv::Mat>& internals);

  std::vector<cv::Mat> blobs;
  cv::String name;
  cv::String type;
  int preferableTarget = 0;  ///< DNN_TARGET_CUDA in forwardCuda, else DNN_TARGET_CPU
};

/// The layer types of the process. Any thread may call these.
class SAKER_API LayerFactory {
 public:
  using Constructor = cv::Ptr<Layer> (*)(LayerParams& params);

  LayerFactory() = delete;

  /// Holds for the models that are read, and the layers that are first used, from now on. It hides
  /// an earlier registration of the type, or the built-in one, until it is undone.
  static void registerLayer(const cv::String& type, Constructor constructor);
  /// Undoes the last registration of the type, if there is one. Built-in types stay.
  static void unregisterLayer(const cv::String& type);
  static bool isLayerRegistered(const std::string& type);
  /// Null for an unknown type.
  static cv::Ptr<Layer> createLayerInstance(const cv::String& type, LayerParams& params);
};

}  // namespace saker::dnn
