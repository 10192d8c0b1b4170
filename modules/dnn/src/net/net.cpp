// Net: OpenCV's conventions for names, Mats and settings, over an engine.
#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <numeric>
#include <system_error>

#include "inference/graphviz.hpp"
#include "inference/mats.hpp"
#include "net/net_impl.hpp"

namespace saker::dnn {
namespace {

// All outputs of the layer `name`, unless it names some other tensor.
Names outputsOfLayer(const Graph& graph, const std::string& name) {
  const auto layer = std::ranges::find(graph.layers, name, &SourceLayer::name);
  const bool isLayer = layer != graph.layers.end() && !layer->outputs.empty() &&
                       (!graph.tensors.contains(name) || layer->outputs.front() == name);
  return isLayer ? layer->outputs : Names{name};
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

Net::Net() : impl_(std::make_shared<Impl>(LoadedModel(Graph()))) {}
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
  const Turns::Turn turn = impl_->takeTurn();
  const size_t index = impl_->withInputs().inputIndex(name);
  const GraphPort& port = impl_->graph().inputs[index];
  const cv::Mat mat = blob.getMat();
  require(mat.dims > 0 || !mat.empty(), "the blob for input '", port.name, "' is empty");
  const Layout layout = layoutOf(mat);
  checkMean(mat, mean);

  const bool keepsValues = scalefactor == 1 && mean == cv::Scalar();
  const bool staysHalf =
      layout.type == DType::Float16 && keepsValues && computedAs(port.storedType) == DType::Float32;
  const DType type = staysHalf ? DType::Float16 : computedAs(port.storedType);
  const Shape shape = shapeForInput(layout.shape, port);
  const auto stage = [&] {
    return impl_->inputs.stage(index, type, shape, impl_->largestShape(index));
  };
  if (isFloat(type) || (type == layout.type && keepsValues)) {
    copyFromMat(mat, scalefactor, mean, type, stage());
  } else {
    // Before staging, so that an error leaves the input as it was.
    const HostTensor values =
        withContext([&] { return text("input '", port.name, "'"); },
                    [&] { return wholeNumbersOf(mat, scalefactor, mean, type); });
    std::memcpy(stage(), values.data(), values.bytes());
  }
  impl_->turns.noteSet(index);
}

void Net::setInput(const Tensor& tensor, const cv::String& name) {
  const Turns::Turn turn = impl_->takeTurn();
  const size_t index = impl_->withInputs().inputIndex(name);
  const GraphPort& port = impl_->graph().inputs[index];
  const Array& array = internal::Access::arrayOf(tensor);
  require(array.memory != nullptr, "the tensor for input '", port.name, "' is undefined");
  checkInputType(port, array.type);
  impl_->inputs.share(index, array);
  impl_->turns.noteSet(index);
}

cv::Mat Net::forward(const cv::String& outputName) {
  cv::Mat output;
  forward(output, outputName);
  return output;
}

void Net::forward(cv::OutputArrayOfArrays outputBlobs, const cv::String& outputName) {
  const Turns::Turn turn = impl_->takeTurn();
  const std::string& name = impl_->loaded().orLastOutput(outputName);
  const bool wantsAll = outputBlobs.isMatVector() || outputBlobs.isUMatVector();
  forward(outputBlobs, wantsAll ? outputsOfLayer(impl_->loaded().graph(), name) : Names{name});
}

void Net::forward(cv::OutputArrayOfArrays outputBlobs,
                  const std::vector<cv::String>& outBlobNames) {
  const Turns::Turn turn = impl_->takeTurn();
  require(!outBlobNames.empty(), "forward was given an empty list of output names");
  deliver(impl_->loaded().runToHost(outBlobNames), outputBlobs);
}

void Net::forward(std::vector<std::vector<cv::Mat>>& outputBlobs,
                  const std::vector<cv::String>& outBlobNames) {
  const Turns::Turn turn = impl_->takeTurn();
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
  const Turns::Turn turn = impl_->takeTurn();
  Impl& net = impl_->loaded();
  const Names& wanted = names.empty() ? net.model.outputNames : names;
  net.contextFor(wanted).run(net.inputs.arrays(), wanted, device, outputs);
}

void Net::forwardOnStream(CUstream_st* stream, std::vector<Tensor>& outputs,
                          const std::vector<cv::String>& names) {
  const Turns::Turn turn = impl_->takeTurn();
  Impl& net = impl_->loaded();
  const Names& wanted = names.empty() ? net.model.outputNames : names;
  net.contextFor(wanted).queue(net.inputs.arrays(), wanted, outputs, stream);
}

std::vector<Port> Net::getInputPorts() const {
  return publicPorts(impl_->current().graph().inputs);
}

std::vector<Port> Net::getOutputPorts() const {
  return publicPorts(impl_->current().graph().outputs);
}

void Net::setPreferableBackend(int backendId) {
  const Turns::Turn turn = impl_->takeTurn();
  impl_->preferences.backend = backendId;
  if (backendId != DNN_BACKEND_DEFAULT && backendId != DNN_BACKEND_OPENCV &&
      backendId != DNN_BACKEND_CUDA) {
    const bool isForGpus = backendId == DNN_BACKEND_VKCOM;
    impl_->preferences.backend = isForGpus ? DNN_BACKEND_CUDA : DNN_BACKEND_DEFAULT;
    logWarning(text("Saker has no backend ", backendId, ", so it uses ",
                    isForGpus ? "CUDA" : "its own for the target"));
  }
  impl_->applyPreferences();
}

void Net::setPreferableTarget(int targetId) {
  const Turns::Turn turn = impl_->takeTurn();
  impl_->preferences.target = nearestTarget(targetId);
  impl_->preferences.targetStandsIn = impl_->preferences.target != targetId;
  if (impl_->preferences.targetStandsIn) {
    logWarning(text("Saker has no target ", targetId, ", so it uses ",
                    impl_->preferences.target == DNN_TARGET_CPU ? "the CPU" : "CUDA"));
  }
  impl_->applyPreferences();
}

void Net::enableTF32(bool tf32) {
  const Turns::Turn turn = impl_->takeTurn();
  impl_->preferences.tf32 = tf32;
  impl_->applyPreferences();
}

void Net::enableInt8(bool int8) {
  const Turns::Turn turn = impl_->takeTurn();
  impl_->preferences.int8 = int8;
  impl_->applyPreferences();
}

void Net::setLayerPrecision(const cv::String& layer, LayerPrecision precision) {
  const Turns::Turn turn = impl_->takeTurn();
  const LoadedModel& model = impl_->current().model;
  compileOptionsFor(model, {.layerPrecisions = {{layer, precision}}});  // which checks the pin
  auto pins = impl_->options.layerPrecisions;
  pins[model.computingLayer(layer)] = precision;
  impl_->set(impl_->options.layerPrecisions, pins);
}

void Net::enableFusion(bool fusion) { impl_->set(impl_->options.fusion, fusion); }

void Net::enableWinograd(bool useWinograd) { impl_->set(impl_->options.winograd, useWinograd); }

void Net::enableFallback(bool fallback) { impl_->set(impl_->options.allowFallback, fallback); }

void Net::forceLayerToCpu(const cv::String& layer, bool force) {
  const Turns::Turn turn = impl_->takeTurn();
  require(getLayerId(layer) > 0, "cannot force '", layer, "' to the CPU: no layer has that name");
  const std::string& name = impl_->current().model.computingLayer(layer);
  std::set<std::string> layers = impl_->options.layersOnCpu;
  if (force) {
    layers.insert(name);
  } else {
    layers.erase(name);
  }
  impl_->set(impl_->options.layersOnCpu, layers);
}

void Net::setMinSegmentSize(int steps) {
  require(steps >= 1, "the minimum segment size must be at least 1, found ", steps);
  impl_->set(impl_->options.minSegmentSize, steps);
}

void Net::setCacheDir(const cv::String& path) { impl_->set(impl_->options.cacheDir, path); }

void Net::setDevice(int deviceIndex) {
  require(deviceIndex >= 0, "a GPU's index cannot be ", deviceIndex);
  impl_->set(impl_->options.deviceIndex, deviceIndex);
}

void Net::setPlanCacheSize(int plans) {
  require(plans >= 1, "the plan cache must hold at least 1 plan, found ", plans);
  impl_->set(impl_->options.planCacheSize, plans);
}

void Net::setWorkspaceLimit(size_t bytes) { impl_->set(impl_->options.workspaceLimit, bytes); }

void Net::setTuningCallback(std::function<void(double)> callback) {
  const Turns::Turn turn = impl_->takeTurn();
  if (!callback && !impl_->options.tuningProgress) return;
  impl_->options.tuningProgress = std::move(callback);
  impl_->dropEngine();
}

void Net::save(const cv::String& path) {
  const Impl& net = impl_->loaded();
  saveModel(net.model, net.options, path);
}

std::vector<Fallback> Net::getFallbacks() {
  const Turns::Turn turn = impl_->takeTurn();
  return impl_->loaded().currentPlan().fallbacks;
}

cv::String Net::dump() {
  const Turns::Turn turn = impl_->takeTurn();
  Impl& net = impl_->loaded();
  return toGraphviz(net.currentPlan(), net.graph());
}

void Net::dumpToFile(const cv::String& path) {
  impl_->model.files.refuseAsOutput(path);
  const std::string drawing = dump();
  std::ofstream file(path);
  file << drawing << std::flush;
  if (!file) fail("cannot write '", path, "': ", std::generic_category().message(errno));
}

int64_t Net::getPerfProfile(std::vector<double>& timings) {
  const Turns::Turn turn = impl_->takeTurn();
  timings.assign(impl_->editor.layerNames().size(), 0);
  const double ticksPerMillisecond = cv::getTickFrequency() / 1000;
  for (const StepTime& step : impl_->profile()) {
    if (step.layers.empty() || step.overlapped) continue;
    timings.at(step.layers.front()) += std::round(step.milliseconds * ticksPerMillisecond);
  }
  return static_cast<int64_t>(std::accumulate(timings.begin(), timings.end(), 0.0));
}

int64_t Net::getPlansBuilt() const { return impl_->cacheStats().plansBuilt; }

PlanCacheStats Net::getPlanCacheStats() const { return impl_->cacheStats(); }

}  // namespace saker::dnn
