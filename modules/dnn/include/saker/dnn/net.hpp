// A network: its inputs, its settings and its forward pass.
#pragma once

#include <functional>
#include <future>
#include <opencv2/core/async.hpp>
#include <string>

#include "saker/diagnostics.hpp"
#include "saker/dnn/blob.hpp"
#include "saker/dnn/layer.hpp"
#include "saker/dnn/tensor.hpp"
#include "saker/options.hpp"

namespace saker::dnn {

/// The values are OpenCV's. A backend that Saker lacks gives a warning and the nearest that it has:
/// CUDA for VKCOM, and DEFAULT for the others.
enum Backend {
  DNN_BACKEND_DEFAULT = 0,
  DNN_BACKEND_HALIDE = 1,
  DNN_BACKEND_INFERENCE_ENGINE = 2,
  DNN_BACKEND_OPENCV = 3,  ///< Saker's CPU backend
  DNN_BACKEND_VKCOM = 4,
  DNN_BACKEND_CUDA = 5,
  DNN_BACKEND_WEBNN = 6,
  DNN_BACKEND_TIMVX = 7,
  DNN_BACKEND_CANN = 8,
};

/// The values are OpenCV's. A target that Saker lacks gives a warning and the nearest that it has:
/// CUDA for OPENCL and VULKAN, CUDA_FP16 for OPENCL_FP16, and the CPU for the others.
enum Target {
  DNN_TARGET_CPU = 0,
  DNN_TARGET_OPENCL = 1,
  DNN_TARGET_OPENCL_FP16 = 2,
  DNN_TARGET_MYRIAD = 3,
  DNN_TARGET_VULKAN = 4,
  DNN_TARGET_FPGA = 5,
  DNN_TARGET_CUDA = 6,       ///< true float32, unless Net::enableTF32 is on
  DNN_TARGET_CUDA_FP16 = 7,  ///< stores half, accumulates in float32
  DNN_TARGET_HDDL = 8,
  DNN_TARGET_NPU = 9,
  DNN_TARGET_CPU_FP16 = 10,
};

/// The CPU, and both CUDA targets if there is a GPU. The first call loads CUDA to find out.
SAKER_API std::vector<std::pair<Backend, Target>> getAvailableBackends();
SAKER_API std::vector<Target> getAvailableTargets(Backend backend);

using saker::Fallback;
using saker::LayerPrecision;
using saker::PlanCacheStats;
using saker::Port;

/// Copying a Net gives a second handle to the same network. One thread at a time may use a network;
/// share() gives one for another thread. Calls that overlap throw, and so does a forward whose
/// input another thread has replaced.
///
/// The first forward for each set of input shapes and requested outputs builds a plan, which later
/// ones reuse. Changing a setting drops the plans and keeps the inputs.
class SAKER_API Net {
 public:
  Net();
  Net(const Net&) = default;
  Net& operator=(const Net&) = default;
  ~Net();

  /// True until a model is read into it or a layer is added.
  bool empty() const;

  /// Writes an engine file, which readNet opens: the model, the precision and shape ranges as its
  /// defaults, and the tuning results of the forwards so far. An existing file is replaced whole,
  /// and keeps its mode and symbolic links. The files of the source model are refused.
  void save(const cv::String& path);

  /// A network for another thread: it shares this one's weights and plans, and has its own inputs,
  /// stream and working memory. It starts with this one's settings; changing a setting of either
  /// ends the sharing. Any thread may call this while no setting is being changed.
  Net share() const;

  // Inputs and outputs

  /// Copies (blob - mean) * scalefactor into the input `name`, or the first input. The blob may
  /// have any depth; `mean` has a value for each index of axis 1. Shapes are checked at forward.
  /// Throws for a value that an input of integers or bools cannot hold.
  void setInput(cv::InputArray blob, const cv::String& name = "", double scalefactor = 1.0,
                const cv::Scalar& mean = cv::Scalar());
  /// Shares the tensor: each forward reads what it holds then. Its type must be the input's, but
  /// Float32, Float16 and BFloat16 may stand for each other.
  void setInput(const Tensor& tensor, const cv::String& name = "");
  /// As setInput(blobFromImageWithParams(image, params)), but an 8-bit image goes to the network's
  /// device as it is, and one kernel makes the blob there. Images may change size at no cost. A Mat
  /// is copied. A cv::cuda::GpuMat is shared: each forward reads what it holds then.
  void setInputImage(cv::InputArray image, const Image2BlobParams& params,
                     const cv::String& name = "");
  /// The same for a batch: a vector of Mats or of GpuMats, of any sizes.
  void setInputImages(cv::InputArrayOfArrays images, const Image2BlobParams& params,
                      const cv::String& name = "");
  /// The same for a UInt8 tensor [rows, columns], [rows, columns, channels] or a batch of the
  /// latter, with any strides. One on the GPU is shared.
  void setInputImage(const Tensor& image, const Image2BlobParams& params,
                     const cv::String& name = "");

  /// Computes a layer's first output, any tensor by its name, or the last declared output. Mats are
  /// CV_32F, and no later forward writes to one unless it is passed back in.
  cv::Mat forward(const cv::String& outputName = cv::String());
  /// The same into a Mat or UMat. A vector of them gets all of the layer's outputs.
  void forward(cv::OutputArrayOfArrays outputBlobs, const cv::String& outputName = cv::String());
  /// One Mat for each name.
  void forward(cv::OutputArrayOfArrays outputBlobs, const std::vector<cv::String>& outBlobNames);
  /// All outputs of each named layer.
  void forward(std::vector<std::vector<cv::Mat>>& outputBlobs,
               const std::vector<cv::String>& outBlobNames);
  /// One tensor on `device` for each name, or for each declared output in order, in exact types.
  /// A tensor that is passed back in is written in place where it fits: with the same tensors on
  /// the GPU each time, nothing is copied or allocated. Returns when they are ready.
  void forward(std::vector<Tensor>& outputs, const std::vector<cv::String>& names = {},
               Device device = Device::Cpu);
  /// The same with the outputs on the GPU, in the order of the caller's stream: the forward starts
  /// after the work queued there, and work queued later sees its outputs. It returns at once unless
  /// it is the first in FP16, or the host has a part in it: an input there, a layer on the CPU or
  /// sizes that depend on data. What fails later is thrown by the outputs' copies, or by the next
  /// call.
  void forwardOnStream(CUstream_st* stream, std::vector<Tensor>& outputs,
                       const std::vector<cv::String>& names = {});

  /// Starts a forward on the inputs as they are now, which may then be set or written again.
  /// Several frames overlap, and the call blocks while too many
  /// are under way. The result holds what forward would return or throw.
  cv::AsyncArray forwardAsync(const cv::String& outputName = cv::String());
  /// The same for a tensor on `device` for each name, or for each declared output if there is none.
  std::future<std::vector<Tensor>> forwardAsync(const std::vector<cv::String>& names,
                                                Device device);

  /// Builds and tunes now what a first forward for these tensors, or for the declared outputs,
  /// would. An input that is not set counts with its optimal shape, or else its declared one.
  void prepare(const std::vector<cv::String>& names = {});

  /// In declared order.
  std::vector<Port> getInputPorts() const;
  std::vector<Port> getOutputPorts() const;

  // Layers

  /// Entry i has the id i + 1; 0 is a hidden layer `_input`.
  std::vector<cv::String> getLayerNames() const;
  /// -1 for an unknown name.
  int getLayerId(const cv::String& layer) const;
  /// The declared outputs, sorted by name. With added layers and no registerOutput: the layers that
  /// nothing reads, by id.
  std::vector<cv::String> getUnconnectedOutLayersNames() const;
  /// Their ids, in the same order.
  std::vector<int> getUnconnectedOutLayers() const;

  using LayerId = DictValue;  ///< an id or a name
  /// A custom layer's own instance, or else the name, the type and a copy of the weights. What you
  /// change in that copy before the next forward counts as setParam does.
  cv::Ptr<Layer> getLayer(int layerId) const;
  cv::Ptr<Layer> getLayer(const cv::String& layerName) const;
  cv::Ptr<Layer> getLayer(const LayerId& layerId) const;
  /// The layer behind each of its inputs.
  std::vector<cv::Ptr<Layer>> getLayerInputs(int layerId) const;
  /// Sorted, each once.
  void getLayerTypes(std::vector<cv::String>& layersTypes) const;
  int getLayersCount(const cv::String& layerType) const;

  /// getLayer(layer)->blobs[numParam].
  cv::Mat getParam(int layer, int numParam = 0) const;
  cv::Mat getParam(const cv::String& layerName, int numParam = 0) const;
  /// Copies the blob and drops the plans. Other layers, and networks from share(), keep their
  /// weights. In a layer from a file the number of elements must stay.
  void setParam(int layer, int numParam, const cv::Mat& blob);
  void setParam(const cv::String& layerName, int numParam, const cv::Mat& blob);

  // Building by hand, from nothing or on top of a model. Layers are checked at the next forward.

  /// Copies the parameters and their blobs, and returns the id. `dtype` must be CV_32F.
  int addLayer(const cv::String& name, const cv::String& type, const LayerParams& params);
  int addLayer(const cv::String& name, const cv::String& type, int dtype,
               const LayerParams& params);
  /// The same, and connects the first output of the layer before to its first input.
  int addLayerToPrev(const cv::String& name, const cv::String& type, const LayerParams& params);
  int addLayerToPrev(const cv::String& name, const cv::String& type, int dtype,
                     const LayerParams& params);
  /// From an output of an earlier layer to an input of an added one. The outputs of layer 0 are the
  /// network's inputs.
  void connect(int outLayerId, int outNum, int inpLayerId, int inpNum);
  /// A pin is "layer" or "layer.N"; `outPin` may also name an input of the network.
  void connect(const cv::String& outPin, const cv::String& inpPin);
  /// Declares an output under a name, and returns the id of the layer that bears it.
  int registerOutput(const std::string& outputName, int layerId, int outputPort);
  /// Names the inputs in order, and adds those that the network lacks.
  void setInputsNames(const std::vector<cv::String>& inputBlobNames);
  /// Declares an input's shape, for what is asked before it is set. Only its rank binds.
  void setInputShape(const cv::String& inputName, const MatShape& shape);

  // Shapes and costs of the layers as they are written, before any fusion. With no shapes given,
  // those of the inputs that are set or declared count. A size that depends on data is -1.

  /// For every layer, from layer 0 on.
  void getLayersShapes(const std::vector<MatShape>& netInputShapes, std::vector<int>& layersIds,
                       std::vector<std::vector<MatShape>>& inLayersShapes,
                       std::vector<std::vector<MatShape>>& outLayersShapes) const;
  void getLayersShapes(const MatShape& netInputShape, std::vector<int>& layersIds,
                       std::vector<std::vector<MatShape>>& inLayersShapes,
                       std::vector<std::vector<MatShape>>& outLayersShapes) const;
  void getLayerShapes(const std::vector<MatShape>& netInputShapes, int layerId,
                      std::vector<MatShape>& inLayerShapes,
                      std::vector<MatShape>& outLayerShapes) const;
  void getLayerShapes(const MatShape& netInputShape, int layerId,
                      std::vector<MatShape>& inLayerShapes,
                      std::vector<MatShape>& outLayerShapes) const;
  /// Counted as cv::dnn counts them, for the network or for one layer.
  int64_t getFLOPS(const std::vector<MatShape>& netInputShapes) const;
  int64_t getFLOPS(const MatShape& netInputShape) const;
  int64_t getFLOPS(int layerId, const std::vector<MatShape>& netInputShapes) const;
  int64_t getFLOPS(int layerId, const MatShape& netInputShape) const;
  /// The bytes of the weights and of the outputs in float32: in all, for one layer, or for each.
  /// getPlanCacheStats tells what is really allocated.
  void getMemoryConsumption(const std::vector<MatShape>& netInputShapes, size_t& weights,
                            size_t& blobs) const;
  void getMemoryConsumption(const MatShape& netInputShape, size_t& weights, size_t& blobs) const;
  void getMemoryConsumption(int layerId, const std::vector<MatShape>& netInputShapes,
                            size_t& weights, size_t& blobs) const;
  void getMemoryConsumption(int layerId, const MatShape& netInputShape, size_t& weights,
                            size_t& blobs) const;
  void getMemoryConsumption(const std::vector<MatShape>& netInputShapes, std::vector<int>& layerIds,
                            std::vector<size_t>& weights, std::vector<size_t>& blobs) const;
  void getMemoryConsumption(const MatShape& netInputShape, std::vector<int>& layerIds,
                            std::vector<size_t>& weights, std::vector<size_t>& blobs) const;

  // Settings

  /// The GPU is used if the backend or the target asks for CUDA and neither asks for the CPU.
  /// Without a GPU the network warns once and runs on the CPU, unless fallback is off.
  void setPreferableBackend(int backendId);
  void setPreferableTarget(int targetId);
  /// On by default. Off, each layer that computes is a step of its own.
  void enableFusion(bool fusion);
  /// On by default. The CPU then runs large 3x3 convolutions by Winograd's algorithm, which rounds
  /// a little more and spreads an infinity or a NaN to nearby pixels.
  void enableWinograd(bool useWinograd);
  /// Has no effect.
  void setHalideScheduler(const cv::String& /*scheduler*/) {}
  /// Off by default. On, DNN_TARGET_CUDA rounds the operands of convolutions and GEMMs to TF32.
  void enableTF32(bool tf32);
  /// On by default. Off, a missing GPU or a layer that it cannot take makes forward throw.
  void enableFallback(bool fallback);
  /// Runs a layer on the CPU, also while fallback is off. An output's name stands for the layer
  /// that computes it.
  void forceLayerToCpu(const cv::String& layer, bool force = true);
  /// Fewer GPU steps than this between two CPU steps run on the CPU too. The default is 1.
  void setMinSegmentSize(int steps);
  /// Where tuning results and compiled kernels are kept; empty for the user's cache folder.
  void setCacheDir(const cv::String& path);
  /// The GPU by CUDA's numbering, whichever is current in the calling thread. The default is 0.
  void setDevice(int deviceIndex);
  /// Limits the input `name`, or the first input, to the shapes from `min` to `max`. Kernels are
  /// tuned at `optimal` and memory is reserved for `max`.
  void setShapeRange(const std::vector<int64_t>& min, const std::vector<int64_t>& optimal,
                     const std::vector<int64_t>& max, const cv::String& name = "");
  /// How many plans are kept; the one used longest ago makes room. By default only their bytes
  /// are limited, as in Options::planCacheBytes.
  void setPlanCacheSize(int plans);
  /// The scratch memory that a kernel may ask for on the GPU. By default there is no limit.
  void setWorkspaceLimit(size_t bytes);
  /// Is told the share that is done, from 0 to 1, while tuning takes long. It is called on the
  /// tuning thread, and must not use the network. Without one, the log gets that at the level INFO.
  void setTuningCallback(std::function<void(double share)> callback);

  // INT8. saker/dnn/int8.hpp calibrates.

  /// On once the network is calibrated, on either backend. On without scales, forward throws.
  void enableInt8(bool int8);
  /// Pins a layer, whatever its speed and the error budget say. An output's name stands for the
  /// layer that computes it.
  void setLayerPrecision(const cv::String& layer, LayerPrecision precision);
  /// A calibrated copy. `calibData` has a blob for each input, or several such sets in a row. The
  /// copy takes and gives CV_32F, or CV_8S as getInputDetails and getOutputDetails describe.
  Net quantize(cv::InputArrayOfArrays calibData, int inputsDtype, int outputsDtype,
               bool perChannel = true);
  /// Of a calibrated network, in declared order: an int8 q stands for (q - zeropoint) * scale.
  void getInputDetails(std::vector<float>& scales, std::vector<int>& zeropoints) const;
  void getOutputDetails(std::vector<float>& scales, std::vector<int>& zeropoints) const;

  // Diagnostics. The plan is that of the last forward; before the first, the one for the inputs set
  // so far and the declared shapes and outputs.

  /// The layers that the plan runs on the CPU although the GPU was asked for.
  std::vector<Fallback> getFallbacks();
  /// The plan in Graphviz's language.
  cv::String dump();
  void dumpToFile(const cv::String& path);
  /// The layers and their connections as an ONNX text graph, for viewers such as Netron.
  void dumpToPbtxt(const cv::String& path);
  /// Runs the last forward again with a timer around each step, on the device. Entry i gets the
  /// ticks (see cv::getTickFrequency) of the layer with id i + 1, or 0 if it is fused into another.
  /// Returns their sum. All are 0 before a forward.
  int64_t getPerfProfile(std::vector<double>& timings);
  /// How many plans this network has built.
  int64_t getPlansBuilt() const;
  PlanCacheStats getPlanCacheStats() const;

 private:
  friend struct detail::Access;
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace saker::dnn
