// The runtime's Stream on CUDA.
#include "stream.hpp"

#include <nvtx3/nvToolsExt.h>

#include <utility>

#include "csl/check.hpp"
#include "kernels/frames.hpp"

namespace saker::cuda {
namespace {

struct CudaEvent final : Event {
  OwnedEvent event = makeEvent(cudaEventDefault);

  double millisecondsSince(const Event& earlier) const override {
    float milliseconds = 0;
    SAKER_CHECK(cudaEventElapsedTime(
        &milliseconds, static_cast<const CudaEvent&>(earlier).event.get(), event.get()));
    return milliseconds;
  }
};

struct CudaRecording final : Recording {
  OwnedGraphExec graph;
};

void copyOn(cudaStream_t stream, void* destination, const void* source, size_t bytes) {
  if (bytes == 0) return;
  SAKER_CHECK(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, stream));
}

}  // namespace

CudaStream::CudaStream(std::shared_ptr<Context> context) : context_(std::move(context)) {
  const DeviceGuard guard(context_->device());
  stream_ = makeStream();
  ordering_ = makeEvent(cudaEventDisableTiming);
}

// The next holder of the cuDNN handle must not find this stream's work still using it.
CudaStream::~CudaStream() {
  if (cudnn_) Releaser<cudaStreamSynchronize>()(get());
}

cudnnContext* CudaStream::cudnn() {
  if (!cudnn_) cudnn_ = context_->libraries().leaseCudnn(get());
  return cudnn_.get();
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
  if (!sideStream_) sideStream_ = makeStream();
  order(get(), sideStream_.get());
  copiesAside_ = true;
  if (start != nullptr) markOn(sideStream_.get(), *start);
  copyOn(sideStream_.get(), destination, source, bytes);
  if (end != nullptr) markOn(sideStream_.get(), *end);
}

void CudaStream::joinCopies() {
  if (!std::exchange(copiesAside_, false)) return;
  const DeviceGuard guard(context_->device());
  order(sideStream_.get(), get());
}

void CudaStream::wait() {
  joinCopies();
  SAKER_CHECK(cudaStreamSynchronize(get()));
}

void CudaStream::makeBlob(const BlobRecipe& recipe, const void* image, void* blob) {
  const DeviceGuard guard(context_->device());
  SAKER_CHECK(kernels::makeBlob(context_->gpu(), get(), recipe, image, blob));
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

std::unique_ptr<Event> CudaStream::newEvent() {
  const DeviceGuard guard(context_->device());
  return std::make_unique<CudaEvent>();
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

cudaError_t CudaStream::endCapture(OwnedGraph& graph) {
  capturing_ = false;
  copiesAside_ = false;
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(get(), &captured);
  graph.reset(captured);
  return status;
}

std::unique_ptr<Recording> CudaStream::record(const std::function<void()>& queueWork) {
  const DeviceGuard guard(context_->device());
  joinCopies();  // a graph cannot wait for work outside itself
  SAKER_CHECK(cudaStreamBeginCapture(get(), cudaStreamCaptureModeThreadLocal));
  capturing_ = true;
  OwnedGraph graph;
  try {
    queueWork();
    joinCopies();
  } catch (...) {
    if (endCapture(graph) != cudaSuccess) static_cast<void>(cudaGetLastError());
    throw;
  }
  checkStatus(endCapture(graph), "cudaStreamEndCapture");
  cudaGraphExec_t executable = nullptr;
  auto recording = std::make_unique<CudaRecording>();
  SAKER_CHECK(cudaGraphInstantiate(&executable, graph.get(), 0));
  recording->graph.reset(executable);
  return recording;
}

void CudaStream::replay(const Recording& recording) {
  const DeviceGuard guard(context_->device());
  SAKER_CHECK(cudaGraphLaunch(static_cast<const CudaRecording&>(recording).graph.get(), get()));
}

}  // namespace saker::cuda
