// Net: OpenCV's conventions for names, Mats and settings, over a Network.
#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <numeric>
#include <system_error>

#include "compile/int8.hpp"
#include "dnn/graphviz.hpp"
#include "mats.hpp"
#include "net_impl.hpp"

namespace saker::dnn {
namespace {

using detail::Access;

// All outputs of the layer `name`, unless it names some other tensor.
Names outputsOfLayer(const Graph& graph, const std::string& name) {
  const auto layer = std::ranges::find(graph.layers, name, &SourceLayer::name);
  const bool isLayer = layer != graph.layers.end() && !layer->outputs.empty() &&
                       (!graph.tensors.contains(name) || layer->outputs.front() == name);
  return isLayer ? layer->outputs : Names{name};
}

// The layer that bears a declared output's name often computes nothing, and then stands for the
// first one that has its value.
const std::string& computingLayer(const Graph& graph, const std::string& name) {
  const auto output = std::ranges::find(graph.outputs, name, &GraphPort::name);
  if (output == graph.outputs.end()) return name;
  for (const SourceLayer& layer : graph.layers) {
    for (const std::string& tensor : layer.outputs) {
      if (graph.findTensor(tensor).value == output->value) return layer.name;
    }
  }
  return name;
}

std::vector<Port> publicPorts(const std::vector<GraphPort>& ports) {
  std::vector<Port> result;
  result.reserve(ports.size());
  for (const GraphPort& port : ports) {
    result.push_back({port.name, port.storedType, port.declaredShape.value_or(Shape())});
  }
  return result;
}

void deliver(std::span<const Array> arrays, std::vector<cv::Mat>& mats) {
  mats.resize(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    // As after `std::vector<cv::Mat> mats(2, mat)`.
    const auto isSame = [&](const cv::Mat& earlier) { return earlier.data == mats[i].data; };
    if (std::ranges::any_of(std::span(mats).first(i), isSame)) mats[i].release();
    copyToMat(arrays[i], mats[i]);
  }
}

void deliver(std::span<const Array> arrays, cv::OutputArrayOfArrays blobs) {
  if (blobs.isMatVector()) {
    deliver(arrays, *static_cast<std::vector<cv::Mat>*>(blobs.getObj()));
  } else if (blobs.isUMatVector()) {
    std::vector<cv::Mat> mats;
    deliver(arrays, mats);
    static_cast<std::vector<cv::UMat>*>(blobs.getObj())->resize(mats.size());
    blobs.assign(mats);
  } else if (blobs.needed()) {
    require(arrays.size() == 1, "expected a vector of Mats for ", arrays.size(), " outputs");
    cv::Mat other;
    copyToMat(arrays[0], blobs.isMat() ? blobs.getMatRef() : other);
    if (!blobs.isMat()) other.copyTo(blobs);
  }
}

int nearestTarget(int target) {
  if (target == DNN_TARGET_CUDA_FP16 || target == DNN_TARGET_OPENCL_FP16)
    return DNN_TARGET_CUDA_FP16;
  const bool isGpu =
      target == DNN_TARGET_CUDA || target == DNN_TARGET_OPENCL || target == DNN_TARGET_VULKAN;
  return isGpu ? DNN_TARGET_CUDA : DNN_TARGET_CPU;
}

}  // namespace

template <class Run>
void Net::Impl::runInto(std::vector<Tensor>& outputs, const Names& names, const Run& run) {
  const Turns::Turn turn = network.takeTurn();
  const Names& wanted = names.empty() ? loaded().declaredOutputs() : names;
  outputs.resize(wanted.size());
  tensorOutputs.resize(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) tensorOutputs[i] = Access::arrayOf(outputs[i]);
  run(wanted, tensorOutputs);
  for (size_t i = 0; i < wanted.size(); ++i) {
    Array& array = tensorOutputs[i];
    if (array.memory.get() != outputs[i].data() || array.shape != outputs[i].shape()) {
      outputs[i] = Access::makeTensor(array, network.settings().deviceIndex);
    }
    array.memory.reset();
  }
}

void Net::Impl::applyPreferences() {
  const bool cudaTarget = target == DNN_TARGET_CUDA || target == DNN_TARGET_CUDA_FP16;
  const bool onGpu = backend == DNN_BACKEND_CUDA
                         ? cudaTarget || !target
                         : cudaTarget && (backend == DNN_BACKEND_DEFAULT || targetStandsIn);
  const bool half = target ? target == DNN_TARGET_CUDA_FP16 : halfByDefault;
  const Precision single = tf32 ? Precision::Tf32 : Precision::Fp32;
  change([&](NetSettings& settings) {
    settings.device = onGpu ? Device::Cuda : Device::Cpu;
    settings.options.precision = half ? Precision::Fp16 : single;
    if (int8) settings.options.precision = Precision::Int8;
  });
}

Net Access::makeNet(Graph graph, Precision precision) {
  Net net;
  net.impl_ = std::make_shared<Net::Impl>(std::move(graph));
  net.impl_->halfByDefault = floatPrecisionOf(precision) == Precision::Fp16;
  net.impl_->int8 = precision == Precision::Int8;
  net.enableTF32(precision == Precision::Tf32);
  return net;
}

Network& Access::networkOf(Net& net) { return net.impl_->loaded(); }

Turns::Turn Access::takeTurn(const Net& net) { return net.impl_->network.takeTurn(); }

detail::ModelFiles& Access::filesOf(const Net& net) { return net.impl_->source; }

Net::Net() : impl_(std::make_shared<Impl>(Graph())) {}
Net::~Net() = default;

bool Net::empty() const { return impl_->editor.lastId() == 0; }

Net Net::share() const {
  const std::lock_guard lock(impl_->editing);
  impl_->handles.adoptChanges(impl_->editor);
  Net net;
  net.impl_ = std::make_shared<Impl>(*impl_);
  return net;
}

void Net::setInput(cv::InputArray blob, const cv::String& name, double scalefactor,
                   const cv::Scalar& mean) {
  const Turns::Turn turn = Access::takeTurn(*this);
  Network& network = impl_->withInputs();
  const size_t index = network.inputIndex(name);
  const GraphPort& port = network.graph().inputs[index];
  const cv::Mat mat = blob.getMat();
  require(mat.dims > 0 || !mat.empty(), "the blob for input '", port.name, "' is empty");
  const Layout layout = layoutOf(mat);
  checkMean(mat, mean);

  const bool keepsValues = scalefactor == 1 && mean == cv::Scalar();
  const bool staysHalf =
      layout.type == DType::Float16 && keepsValues && computedAs(port.storedType) == DType::Float32;
  const DType type = staysHalf ? DType::Float16 : computedAs(port.storedType);
  const Shape shape = shapeForInput(layout.shape, port);
  if (isFloat(type) || (type == layout.type && keepsValues)) {
    copyFromMat(mat, scalefactor, mean, type, network.stageInput(index, type, shape));
  } else {
    // Before staging, so that an error leaves the input as it was.
    const HostTensor values =
        withContext([&] { return text("input '", port.name, "'"); },
                    [&] { return wholeNumbersOf(mat, scalefactor, mean, type); });
    std::memcpy(network.stageInput(index, type, shape), values.data(), values.bytes());
  }
  network.turns().noteSet(index);
}

void Net::setInput(const Tensor& tensor, const cv::String& name) {
  const Turns::Turn turn = Access::takeTurn(*this);
  Network& network = impl_->withInputs();
  network.shareInput(network.inputIndex(name), Access::arrayOf(tensor));
  network.turns().noteSet(network.inputIndex(name));
}

cv::Mat Net::forward(const cv::String& outputName) {
  cv::Mat output;
  forward(output, outputName);
  return output;
}

void Net::forward(cv::OutputArrayOfArrays outputBlobs, const cv::String& outputName) {
  const Turns::Turn turn = Access::takeTurn(*this);
  const std::string& name = impl_->loaded().orLastOutput(outputName);
  const bool wantsAll = outputBlobs.isMatVector() || outputBlobs.isUMatVector();
  forward(outputBlobs, wantsAll ? outputsOfLayer(impl_->loaded().graph(), name) : Names{name});
}

void Net::forward(cv::OutputArrayOfArrays outputBlobs,
                  const std::vector<cv::String>& outBlobNames) {
  const Turns::Turn turn = Access::takeTurn(*this);
  require(!outBlobNames.empty(), "forward was given an empty list of output names");
  deliver(impl_->loaded().runToHost(outBlobNames), outputBlobs);
}

void Net::forward(std::vector<std::vector<cv::Mat>>& outputBlobs,
                  const std::vector<cv::String>& outBlobNames) {
  const Turns::Turn turn = Access::takeTurn(*this);
  Names names;
  std::vector<std::ptrdiff_t> counts;
  for (const std::string& layer : outBlobNames) {
    const Names outputs = outputsOfLayer(impl_->loaded().graph(), layer);
    names.insert(names.end(), outputs.begin(), outputs.end());
    counts.push_back(std::ssize(outputs));
  }
  std::vector<cv::Mat> all;
  forward(all, names);
  outputBlobs.clear();
  auto next = all.begin();
  for (const std::ptrdiff_t count : counts) {
    outputBlobs.emplace_back(next, next + count);
    next += count;
  }
}

void Net::forward(std::vector<Tensor>& outputs, const std::vector<cv::String>& names,
                  Device device) {
  impl_->runInto(outputs, names, [&](const Names& wanted, std::vector<Array>& arrays) {
    impl_->loaded().run(wanted, device, arrays);
  });
}

void Net::forwardOnStream(CUstream_st* stream, std::vector<Tensor>& outputs,
                          const std::vector<cv::String>& names) {
  impl_->runInto(outputs, names, [&](const Names& wanted, std::vector<Array>& arrays) {
    impl_->loaded().queue(wanted, arrays, stream);
  });
}

std::vector<Port> Net::getInputPorts() const {
  return publicPorts(impl_->current().graph().inputs);
}

std::vector<Port> Net::getOutputPorts() const {
  return publicPorts(impl_->current().graph().outputs);
}

void Net::setPreferableBackend(int backendId) {
  const Turns::Turn turn = Access::takeTurn(*this);
  impl_->backend = backendId;
  if (backendId != DNN_BACKEND_DEFAULT && backendId != DNN_BACKEND_OPENCV &&
      backendId != DNN_BACKEND_CUDA) {
    const bool isForGpus = backendId == DNN_BACKEND_VKCOM;
    impl_->backend = isForGpus ? DNN_BACKEND_CUDA : DNN_BACKEND_DEFAULT;
    logWarning(text("Saker has no backend ", backendId, ", so it uses ",
                    isForGpus ? "CUDA" : "its own for the target"));
  }
  impl_->applyPreferences();
}

void Net::setPreferableTarget(int targetId) {
  const Turns::Turn turn = Access::takeTurn(*this);
  impl_->target = nearestTarget(targetId);
  impl_->targetStandsIn = impl_->target != targetId;
  if (impl_->targetStandsIn) {
    logWarning(text("Saker has no target ", targetId, ", so it uses ",
                    impl_->target == DNN_TARGET_CPU ? "the CPU" : "CUDA"));
  }
  impl_->applyPreferences();
}

void Net::enableTF32(bool tf32) {
  const Turns::Turn turn = Access::takeTurn(*this);
  impl_->tf32 = tf32;
  impl_->applyPreferences();
}

void Net::enableInt8(bool int8) {
  const Turns::Turn turn = Access::takeTurn(*this);
  impl_->int8 = int8;
  impl_->applyPreferences();
}

void Net::setLayerPrecision(const cv::String& layer, LayerPrecision precision) {
  require(getLayerId(layer) > 0, "cannot pin '", layer, "': no layer has that name");
  const Graph& graph = impl_->current().graph();
  impl_->change([&](NetSettings& settings) {
    const auto toInt8 = precision == LayerPrecision::Automatic
                            ? std::nullopt
                            : std::optional(precision == LayerPrecision::Int8);
    pinLayer(settings.options, graph, computingLayer(graph, layer), toInt8);
  });
}

void Net::enableFusion(bool fusion) {
  impl_->change([&](NetSettings& settings) { settings.options.fusion = fusion; });
}

void Net::enableWinograd(bool useWinograd) {
  impl_->change([&](NetSettings& settings) { settings.winograd = useWinograd; });
}

void Net::enableFallback(bool fallback) {
  impl_->change([&](NetSettings& settings) { settings.options.allowFallback = fallback; });
}

void Net::forceLayerToCpu(const cv::String& layer, bool force) {
  require(getLayerId(layer) > 0, "cannot force '", layer, "' to the CPU: no layer has that name");
  const std::string& name = computingLayer(impl_->current().graph(), layer);
  impl_->change([&](NetSettings& settings) {
    if (force) {
      settings.options.forcedToCpu.insert(name);
    } else {
      settings.options.forcedToCpu.erase(name);
    }
  });
}

void Net::setMinSegmentSize(int steps) {
  require(steps >= 1, "the minimum segment size must be at least 1, found ", steps);
  impl_->change([&](NetSettings& settings) { settings.options.minSegmentSize = steps; });
}

void Net::setCacheDir(const cv::String& path) {
  impl_->change([&](NetSettings& settings) { settings.cacheDir = path; });
}

void Net::setDevice(int deviceIndex) {
  require(deviceIndex >= 0, "a GPU's index cannot be ", deviceIndex);
  impl_->change([&](NetSettings& settings) { settings.deviceIndex = deviceIndex; });
}

void Net::setPlanCacheSize(int plans) {
  require(plans >= 1, "the plan cache must hold at least 1 plan, found ", plans);
  impl_->change([&](NetSettings& settings) { settings.mostPlans = plans; });
}

void Net::setWorkspaceLimit(size_t bytes) {
  impl_->change([&](NetSettings& settings) { settings.options.workspaceLimit = bytes; });
}

void Net::setTuningCallback(std::function<void(double)> callback) {
  const auto progress = callback ? std::make_shared<const Progress>(std::move(callback)) : nullptr;
  impl_->change([&](NetSettings& settings) { settings.progress = progress; });
}

std::vector<Fallback> Net::getFallbacks() {
  const Turns::Turn turn = Access::takeTurn(*this);
  return impl_->loaded().currentPlan().fallbacks;
}

cv::String Net::dump() {
  const Turns::Turn turn = Access::takeTurn(*this);
  Network& network = impl_->loaded();
  return toGraphviz(network.currentPlan(), network.graph());
}

void Net::dumpToFile(const cv::String& path) {
  impl_->source.files.refuseAsOutput(path);
  const std::string drawing = dump();
  std::ofstream file(path);
  file << drawing << std::flush;
  if (!file) fail("cannot write '", path, "': ", std::generic_category().message(errno));
}

int64_t Net::getPerfProfile(std::vector<double>& timings) {
  const Turns::Turn turn = Access::takeTurn(*this);
  timings.assign(impl_->editor.layerNames().size(), 0);
  const double ticksPerMillisecond = cv::getTickFrequency() / 1000;
  for (const StepTime& step : impl_->network.profile()) {
    if (step.layers.empty() || step.overlapped) continue;
    timings.at(step.layers.front()) += std::round(step.milliseconds * ticksPerMillisecond);
  }
  return static_cast<int64_t>(std::accumulate(timings.begin(), timings.end(), 0.0));
}

int64_t Net::getPlansBuilt() const { return impl_->network.counters().plansBuilt; }

PlanCacheStats Net::getPlanCacheStats() const {
  const EngineCounters counters = impl_->network.counters();
  return {counters.plansBuilt,  counters.hits,         counters.plansHeld,
          counters.weightBytes, counters.workingBytes, counters.allocations};
}

}  // namespace saker::dnn
