// Calls a user's Layer in the order, and with the Mats, that cv::dnn would.
#include "layers/hosted_layer.hpp"

#include <cstring>

#include "compile/value_shapes.hpp"
#include "cpu/cpu.hpp"
#include "layers/layer_params.hpp"
#include "saker/dnn/net.hpp"

namespace saker::dnn {
namespace {

// Large enough for the usual strides and windows.
constexpr int64_t kMadeUpSize = 96;

Shape withSizesMadeUp(const std::optional<Shape>& known) {
  Shape shape = known.value_or(Shape(4, kUnknown));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kUnknown) shape[axis] = axis == 0 ? 1 : kMadeUpSize;
  }
  return shape;
}

CustomLayer::Use useOf(std::span<const HostTensor> inputs, int64_t outputsRead) {
  CustomLayer::Use use{.outputsRead = outputsRead};
  for (const HostTensor& input : inputs) use.inputs.push_back(input.shape());
  return use;
}

std::vector<cv::Mat> newMats(const std::vector<Shape>& shapes) {
  std::vector<cv::Mat> mats;
  mats.reserve(shapes.size());
  for (const Shape& shape : shapes) mats.emplace_back(matShapeOf(shape), CV_32F);
  return mats;
}

std::vector<cv::Mat> matsOver(std::span<const HostTensor> tensors) {
  std::vector<cv::Mat> mats;
  for (const HostTensor& tensor : tensors) {
    mats.emplace_back(matShapeOf(tensor.shape()), CV_32F, tensor.data());
  }
  return mats;
}

// A layer may have put a Mat of its own in the place of an output.
void collectOutput(const cv::Mat& result, const HostTensor& output) {
  if (result.data == output.data() || output.count() == 0) return;
  const HostTensor found = blobOf(result);
  require(found.type() == DType::Float32 && found.count() == output.count(), "forward gave ",
          found.type(), " of shape ", found.shape(), ", expected float32 of shape ",
          output.shape());
  std::memcpy(output.data(), found.data(), output.bytes());
}

}  // namespace

HostedLayer::HostedLayer(LayerDefinition definition, LayerFactory::Constructor constructor)
    : definition_(std::move(definition)) {
  LayerParams params = paramsOf(definition_);
  instance_ = constructor(params);
  require(instance_ != nullptr, "the constructor for '", definition_.type, "' returned null");
  if (instance_->name.empty()) instance_->name = definition_.name;
  if (instance_->type.empty()) instance_->type = definition_.type;
}

void HostedLayer::setBlob(size_t index, const cv::Mat& blob) {
  const std::lock_guard lock(mutex_);
  instance_->blobs.at(index) = blob.clone();
  definition_.blobs.resize(std::max(definition_.blobs.size(), index + 1));
  definition_.blobs[index] = blobOf(blob);
  finalizedFor_.reset();
}

int64_t HostedLayer::operationsFor(const std::vector<MatShape>& inputs,
                                   const std::vector<MatShape>& outputs) const {
  const std::lock_guard lock(mutex_);
  return instance_->getFLOPS(inputs, outputs);
}

LayerDefinition HostedLayer::definition() const {
  const std::lock_guard lock(mutex_);
  return definition_;
}

CustomLayer::GpuUse HostedLayer::gpuUse() const {
  const std::lock_guard lock(mutex_);
  const CudaMode mode = instance_->cudaMode();
  if (mode == CudaMode::None) return GpuUse::None;
  return mode == CudaMode::Recorded ? GpuUse::Recorded : GpuUse::Direct;
}

HostedLayer::Answer HostedLayer::ask(const Use& use) const {
  std::vector<MatShape> outputs;
  std::vector<MatShape> internals;
  Answer answer;
  answer.inPlace = instance_->getMemoryShapes(
      matShapesOf(use.inputs), static_cast<int>(use.outputsRead), outputs, internals);
  require(!outputs.empty(), "getMemoryShapes gives no output");
  for (const MatShape& shape : outputs) {
    require(!shape.empty(), "getMemoryShapes leaves the shape of an output empty");
    answer.shapes.outputs.push_back(knownShapeOf(shape));
  }
  for (const MatShape& shape : internals) answer.shapes.scratch.push_back(knownShapeOf(shape));
  return answer;
}

CustomLayer::Shapes HostedLayer::shapesFor(const Use& use) const {
  const std::lock_guard lock(mutex_);
  return ask(use).shapes;
}

std::vector<Shape> HostedLayer::likelyOutputs(const Graph& graph, const Values& inputs,
                                              int64_t outputsRead) const {
  std::vector<std::optional<Shape>> declared;
  declared.reserve(graph.inputs.size());
  for (const GraphPort& input : graph.inputs) {
    declared.emplace_back(withSizesMadeUp(input.declaredShape));
  }
  ConstantFolder folder(cpu::evaluate);
  // The layers before may refuse made-up sizes, and then only this layer's inputs get them.
  for (const bool followsInputs : {true, false}) {
    try {
      const auto values = followsInputs ? inferValues(graph, declared, folder) : graph.values;
      Use use{.outputsRead = outputsRead};
      for (const ValueId input : inputs) use.inputs.push_back(withSizesMadeUp(values[input].shape));
      return shapesFor(use).outputs;
    } catch (const std::exception& error) {
      logDebug(text("layer '", instance_->name, "' at sizes that were tried out: ", error.what()));
    }
  }
  return {};
}

void HostedLayer::finalizeFor(const Use& use) {
  if (finalizedFor_ == use) return;
  finalizedFor_.reset();
  const Answer answer = ask(use);
  inPlace_ = answer.inPlace && use.inputs.size() == 1 &&
             elementCount(use.inputs[0]) == elementCount(answer.shapes.outputs[0]);
  internals_ = newMats(answer.shapes.scratch);
  for (cv::Mat& internal : internals_) internal = 0;
  instance_->updateMemoryShapes(matShapesOf(use.inputs));
  std::vector<cv::Mat> outputs = newMats(answer.shapes.outputs);
  instance_->finalize(newMats(use.inputs), outputs);
  finalizedFor_ = use;
}

void HostedLayer::prepare(const Use& use) {
  const std::lock_guard lock(mutex_);
  instance_->preferableTarget = DNN_TARGET_CUDA;
  finalizeFor(use);
}

void HostedLayer::run(std::span<const HostTensor> inputs, std::span<const HostTensor> outputs,
                      int64_t outputsRead) {
  const std::lock_guard lock(mutex_);
  instance_->preferableTarget = DNN_TARGET_CPU;
  finalizeFor(useOf(inputs, outputsRead));
  std::vector<cv::Mat> read = matsOver(inputs);
  std::vector<cv::Mat> written = matsOver(outputs);
  if (inPlace_) {  // such a layer may work on its input and never look at the output
    std::memcpy(outputs[0].data(), inputs[0].data(), outputs[0].bytes());
    read[0] = cv::Mat(matShapeOf(inputs[0].shape()), CV_32F, outputs[0].data());
  }
  instance_->forward(read, written, internals_);
  require(written.size() == outputs.size(), "forward gave ", written.size(), " outputs, expected ",
          outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) collectOutput(written[i], outputs[i]);
}

void HostedLayer::queue(const GpuCall& call, int64_t outputsRead) {
  const auto onDevice = [&](const std::vector<HostTensor>& tensors) {
    std::vector<Tensor> wrapped;
    wrapped.reserve(tensors.size());
    for (const HostTensor& tensor : tensors) {
      wrapped.push_back(tensor ? Tensor::wrap(tensor.data(), ElementType::Float32, tensor.shape(),
                                              {}, Device::Cuda, call.deviceIndex)
                               : Tensor());
    }
    return wrapped;
  };
  const std::lock_guard lock(mutex_);
  instance_->preferableTarget = DNN_TARGET_CUDA;
  finalizeFor(useOf(call.inputs, outputsRead));
  instance_->forwardCuda(onDevice(call.inputs), onDevice(call.outputs), onDevice(call.scratch),
                         static_cast<CUstream_st*>(call.stream));
}

}  // namespace saker::dnn
