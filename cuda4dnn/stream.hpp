// The runtime's Stream on CUDA: graphs are CUDA's.
#pragma once

#include <map>

#include "context.hpp"
#include "csl/resources.hpp"

namespace saker::cuda {

class CudaStream final : public Stream {
 public:
  explicit CudaStream(std::shared_ptr<Context> context);
  ~CudaStream() override;

  // Every launch on this backend has a stream of this backend.
  static CudaStream& of(const Launch& launch) { return static_cast<CudaStream&>(*launch.stream); }

  // Where work is queued now, which is another stream during a capture.
  cudaStream_t get() const { return active_->main.get(); }
  // Gives `work` the handle that queues on this stream. The device must be current.
  void withCudnn(const std::function<void(cudnnContext*)>& work);
  // True and false in turn, for kernels that can sweep their tensors in either direction.
  bool turnAround() { return backwards_ = !backwards_; }

  void copy(void* destination, const void* source, size_t bytes) override;
  void copyAside(void* destination, const void* source, size_t bytes, Event* start,
                 Event* end) override;
  void joinCopies() override;
  void wait() override;
  void makeBlob(std::span<const BlobImage> images) override;
  void follow(void* callersStream) override;
  void lead(void* callersStream) override;
  void followDefaultStreams() override;
  void follow(const Event& event) override;

  void survey(const void* floats, const Layout& layout, Peaks* peaks, uint32_t* notFinite) override;
  void sample(const void* numbers, const Layout& layout, std::span<float> samples) override;
  void dither(void* halves, const Layout& layout, uint32_t seed) override;

  std::unique_ptr<Event> newEvent() override;
  std::unique_ptr<Event> newFence() override;
  void mark(Event& event) override;

  void beginRange(const std::string& name) override;
  void endRange() override;

  std::unique_ptr<CapturedGraph> capture(const std::function<void()>& queueWork) override;
  bool canBranch() const override;
  void noteEnd(size_t step) override;
  void resumeAfter(std::span<const size_t> steps) override;
  bool findPorts(CapturedGraph& graph, size_t ports,
                 const std::function<void(bool)>& queueWork) override;
  void movePorts(CapturedGraph& graph, std::span<const int64_t> shifts) override;
  void replay(const CapturedGraph& graph) override;

 private:
  struct Queues {
    OwnedStream main;
    // Made when first needed.
    OwnedStream side;
    CudnnLease cudnn;
  };

  void markOn(cudaStream_t stream, Event& event) const;
  // Makes what `later` queues from now on wait for what `earlier` has queued.
  void order(cudaStream_t earlier, cudaStream_t later);
  // Null if another thread has spoilt it.
  OwnedGraph captureGraph(const std::function<void()>& queueWork);

  ReleaseGuard releasing_;
  std::shared_ptr<Context> context_;
  Queues running_;
  Queues forCapture_;  // empty where `running_` has to serve for that too
  Queues* active_ = &running_;
  OwnedEvent ordering_;
  std::map<size_t, std::vector<cudaGraphNode_t>> ends_;  // of steps, during a capture
  bool backwards_ = false;
  bool capturing_ = false;
  bool copiesAside_ = false;  // that are not joined yet
};

}  // namespace saker::cuda
