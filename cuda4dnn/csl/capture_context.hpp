// Where graphs are captured. If any thread calls cudaDeviceSynchronize while an ordinary stream
// captures, that call fails and the capture is spoilt. It does not wait for the streams of a green
// context, which shares its memory and code with the primary one; this one has the whole card.
#pragma once

#include <vector>

#include "csl/driver.hpp"
#include "csl/resources.hpp"

namespace saker::cuda {

class CaptureContext {
 public:
  explicit CaptureContext(int device);

  // False where the driver makes no green contexts.
  explicit operator bool() const { return green_ != nullptr; }
  // To be current while a library makes streams of its own for a capture.
  CUcontext get() const { return context_; }
  OwnedStream makeStream() const;
  // Hands a captured graph's kernels to the primary context. Beside a green one's, each look at a
  // default stream would take 1.5 us in place of 0.2.
  void release(cudaGraph_t graph) const;

 private:
  static CUresult destroy(CUgreenCtx green) { return driver().cuGreenCtxDestroy(green); }

  int device_;
  Owned<CUgreenCtx, destroy> green_;
  CUcontext context_ = nullptr;
};

// In the order in which they were captured.
std::vector<cudaGraphNode_t> nodesOf(cudaGraph_t graph);
cudaGraphNodeType typeOfNode(cudaGraphNode_t node);

}  // namespace saker::cuda
