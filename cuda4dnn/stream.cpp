// The runtime's Stream on CUDA.
#include "stream.hpp"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <utility>

#include "csl/check.hpp"
#include "csl/driver.hpp"
#include "graph_ports.hpp"
#include "kernels/frames.hpp"
#include "kernels/inspection.hpp"
#include "primitive.hpp"

namespace saker::cuda {
namespace {

struct CudaEvent final : Event {
  CudaEvent(int itsDevice, unsigned flags) : device(itsDevice) {
    const DeviceGuard guard(device);
    event = makeEvent(flags);
  }
  ~CudaEvent() override { releasing.begin(device); }

  bool isReached() const override {
    const DeviceGuard guard(device);
    const CUresult status = driver().cuEventQuery(event.get());
    if (status != CUDA_ERROR_NOT_READY) checkStatus(status, "cuEventQuery");
    return status == CUDA_SUCCESS;
  }

  void wait() const override {
    const DeviceGuard guard(device);
    SAKER_CHECK(cudaEventSynchronize(event.get()));
  }

  double millisecondsSince(const Event& earlier) const override {
    const DeviceGuard guard(device);
    float milliseconds = 0;
    SAKER_CHECK(cudaEventElapsedTime(
        &milliseconds, static_cast<const CudaEvent&>(earlier).event.get(), event.get()));
    return milliseconds;
  }

  ReleaseGuard releasing;
  int device;
  OwnedEvent event;
};

struct CudaGraph final : CapturedGraph {
  explicit CudaGraph(std::shared_ptr<Context> owner) : context(std::move(owner)) {}
  ~CudaGraph() override { releasing.begin(context->device()); }

  ReleaseGuard releasing;
  std::shared_ptr<Context> context;  // its copies refer to the one that they were captured in
  OwnedGraph graph;
  OwnedGraphExec instance;
  std::optional<GraphPorts> ports;
};

// To touch a default stream would spoil a capture that it is part of, or would wait for.
bool hasWorkToFollow(CUstream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult asked = driver().cuStreamIsCapturing(stream, &capture);
  if (asked == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    return false;
  }
  checkStatus(asked, "cuStreamIsCapturing");
  const CUresult status = driver().cuStreamQuery(stream);
  if (status != CUDA_ERROR_NOT_READY) checkStatus(status, "cuStreamQuery");
  return status == CUDA_ERROR_NOT_READY;
}

kernels::TensorView coalescedView(const void* data, Layout layout) {
  coalesce({&layout, 1});
  return viewOf(layout).at(data);
}

void copyOn(cudaStream_t stream, void* destination, const void* source, size_t bytes) {
  if (bytes == 0) return;
  SAKER_CHECK(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, stream));
}

}  // namespace

CudaStream::CudaStream(std::shared_ptr<Context> context) : context_(std::move(context)) {
  const DeviceGuard guard(context_->device());
  running_.main = makeStream();
  ordering_ = makeEvent(cudaEventDisableTiming);
}

// The next holder of the cuDNN handle must not find this stream's work still using it.
CudaStream::~CudaStream() {
  releasing_.begin(context_->device());
  if (running_.cudnn || forCapture_.cudnn) Releaser<cudaStreamSynchronize>()(get());
}

void CudaStream::withCudnn(const std::function<void(cudnnContext*)>& work) {
  const bool isGreen = active_ == &forCapture_;
  std::optional<ContextGuard> green;
  if (isGreen) green.emplace(context_->forCapture().get());
  if (!active_->cudnn) {
    active_->cudnn =
        (isGreen ? context_->librariesForCapture() : context_->libraries()).leaseCudnn(get());
  }
  work(active_->cudnn.get());
}

void CudaStream::copy(void* destination, const void* source, size_t bytes) {
  const DeviceGuard guard(context_->device());
  copyOn(get(), destination, source, bytes);
}

void CudaStream::order(cudaStream_t earlier, cudaStream_t later) {
  SAKER_CHECK(cudaEventRecord(ordering_.get(), earlier));
  SAKER_CHECK(cudaStreamWaitEvent(later, ordering_.get()));
}

void CudaStream::copyAside(void* destination, const void* source, size_t bytes, Event* start,
                           Event* end) {
  const DeviceGuard guard(context_->device());
  OwnedStream& side = active_->side;
  if (!side && active_ == &forCapture_) side = context_->forCapture().makeStream();
  if (!side) side = makeStream();
  order(get(), side.get());
  copiesAside_ = true;
  if (start != nullptr) markOn(side.get(), *start);
  copyOn(side.get(), destination, source, bytes);
  if (end != nullptr) markOn(side.get(), *end);
}

void CudaStream::joinCopies() {
  if (!std::exchange(copiesAside_, false)) return;
  const DeviceGuard guard(context_->device());
  order(active_->side.get(), get());
}

void CudaStream::wait() {
  const DeviceGuard guard(context_->device());
  joinCopies();
  SAKER_CHECK(cudaStreamSynchronize(get()));
}

void CudaStream::makeBlob(std::span<const BlobImage> images) {
  const DeviceGuard guard(context_->device());
  SAKER_CHECK(kernels::makeBlob(context_->gpu(), get(), images.data(), images.size()));
}

void CudaStream::follow(void* callersStream) {
  const DeviceGuard guard(context_->device());
  order(static_cast<cudaStream_t>(callersStream), get());
}

void CudaStream::lead(void* callersStream) {
  const DeviceGuard guard(context_->device());
  joinCopies();
  order(get(), static_cast<cudaStream_t>(callersStream));
}

// Asking costs less than ordering, and they are mostly idle.
void CudaStream::followDefaultStreams() {
  const DeviceGuard guard(context_->device());
  for (const cudaStream_t stream : {cudaStreamLegacy, cudaStreamPerThread}) {
    if (hasWorkToFollow(stream)) order(stream, get());
  }
}

void CudaStream::follow(const Event& event) {
  const DeviceGuard guard(context_->device());
  SAKER_CHECK(cudaStreamWaitEvent(get(), static_cast<const CudaEvent&>(event).event.get()));
}

void CudaStream::survey(const void* floats, const Layout& layout, Peaks* peaks,
                        uint32_t* notFinite) {
  const DeviceGuard guard(context_->device());
  SAKER_CHECK(
      kernels::survey(context_->gpu(), get(), coalescedView(floats, layout), peaks, notFinite));
}

void CudaStream::sample(const void* numbers, const Layout& layout, std::span<float> samples) {
  const DeviceGuard guard(context_->device());
  // Behind a dense layout, coalescing keeps the row-major order.
  std::array<Layout, 2> layouts{Layout::dense(layout.type, layout.shape), layout};
  coalesce(layouts);
  SAKER_CHECK(kernels::sample(context_->gpu(), get(), viewOf(layouts[1]).at(numbers),
                              samples.data(), static_cast<int>(samples.size())));
}

void CudaStream::dither(void* halves, const Layout& layout, uint32_t seed) {
  const DeviceGuard guard(context_->device());
  SAKER_CHECK(kernels::dither(context_->gpu(), get(), coalescedView(halves, layout), seed));
}

std::unique_ptr<Event> CudaStream::newEvent() {
  return std::make_unique<CudaEvent>(context_->device(), cudaEventDefault);
}

std::unique_ptr<Event> CudaStream::newFence() {
  return std::make_unique<CudaEvent>(context_->device(), cudaEventDisableTiming);
}

// Without the flag, a capture would take the event for a mere dependency and never record it.
void CudaStream::markOn(cudaStream_t stream, Event& event) const {
  const unsigned flags = capturing_ ? cudaEventRecordExternal : cudaEventRecordDefault;
  SAKER_CHECK(cudaEventRecordWithFlags(static_cast<CudaEvent&>(event).event.get(), stream, flags));
}

void CudaStream::mark(Event& event) {
  const DeviceGuard guard(context_->device());
  markOn(get(), event);
}

void CudaStream::beginRange(const std::string& name) { nvtxRangePushA(name.c_str()); }

void CudaStream::endRange() { nvtxRangePop(); }

OwnedGraph CudaStream::captureGraph(const std::function<void()>& queueWork) {
  joinCopies();  // a graph cannot wait for work outside itself
  if (!forCapture_.main && context_->forCapture())
    forCapture_.main = context_->forCapture().makeStream();
  Queues& queues = forCapture_.main ? forCapture_ : running_;
  SAKER_CHECK(cudaStreamBeginCapture(queues.main.get(), cudaStreamCaptureModeRelaxed));
  active_ = &queues;
  capturing_ = true;
  backwards_ = false;  // the same work gives the same graph
  std::exception_ptr error;
  try {
    queueWork();
    joinCopies();
  } catch (...) {
    error = std::current_exception();
  }
  active_ = &running_;
  capturing_ = copiesAside_ = false;
  ends_.clear();
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(queues.main.get(), &captured);
  OwnedGraph graph(captured);
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
  if (status == cudaErrorStreamCaptureInvalidated) {
    notePassingFailure();
    if (!forCapture_.main) return nullptr;
  }
  if (error) std::rethrow_exception(error);
  checkStatus(status, "cudaStreamEndCapture");
  if (forCapture_.main) context_->forCapture().release(graph.get());
  return graph;
}

std::unique_ptr<CapturedGraph> CudaStream::capture(const std::function<void()>& queueWork) {
  const DeviceGuard guard(context_->device());
  auto captured = std::make_unique<CudaGraph>(context_);
  captured->graph = captureGraph(queueWork);
  if (!captured->graph) return nullptr;
  cudaGraphExec_t instance = nullptr;
  SAKER_CHECK(cudaGraphInstantiate(&instance, captured->graph.get(), 0));
  captured->instance.reset(instance);
  return captured;
}

bool CudaStream::canBranch() const {
  return capturing_ && driver().getCaptureInfo != nullptr &&
         driver().updateCaptureDependencies != nullptr;
}

void CudaStream::noteEnd(size_t step) {
  const DeviceGuard guard(context_->device());
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  checkStatus(driver().getCaptureInfo(get(), &status, nullptr, nullptr, &nodes, &edges, &count),
              "cuStreamGetCaptureInfo");
  ends_[step].assign(nodes, nodes + count);
}

void CudaStream::resumeAfter(std::span<const size_t> steps) {
  const DeviceGuard guard(context_->device());
  std::vector<CUgraphNode> nodes;
  for (const size_t step : steps) {
    for (const CUgraphNode node : ends_.at(step)) {
      if (std::ranges::count(nodes, node) == 0) nodes.push_back(node);
    }
  }
  checkStatus(driver().updateCaptureDependencies(get(), nodes.data(), nullptr, nodes.size(),
                                                 CU_STREAM_SET_CAPTURE_DEPENDENCIES),
              "cuStreamUpdateCaptureDependencies");
}

// Copies and libraries may refuse addresses that are made up, which is as good as an answer.
bool CudaStream::findPorts(CapturedGraph& graph, size_t ports,
                           const std::function<void(bool)>& queueWork) {
  const DeviceGuard guard(context_->device());
  auto& own = static_cast<CudaGraph&>(graph);
  try {
    std::array<OwnedGraph, 2> trials;
    for (const bool isShifted : {false, true})
      trials[isShifted ? 1 : 0] = captureGraph([&] { queueWork(isShifted); });
    if (trials[0] && trials[1])
      own.ports = GraphPorts::find(own.graph.get(), trials[0].get(), trials[1].get(), ports);
  } catch (const std::exception& error) {
    logDebug(error.what());
  }
  if (!own.ports) logDebug("a CUDA graph cannot be pointed at other tensors");
  return own.ports.has_value();
}

void CudaStream::movePorts(CapturedGraph& graph, std::span<const int64_t> shifts) {
  const DeviceGuard guard(context_->device());
  auto& own = static_cast<CudaGraph&>(graph);
  own.ports.value().move(own.instance.get(), shifts);
}

void CudaStream::replay(const CapturedGraph& graph) {
  const DeviceGuard guard(context_->device());
  SAKER_CHECK(cudaGraphLaunch(static_cast<const CudaGraph&>(graph).instance.get(), get()));
}

}  // namespace saker::cuda
