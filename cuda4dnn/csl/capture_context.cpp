// Makes the green context and its streams.
#include "csl/capture_context.hpp"

#include "csl/check.hpp"

namespace saker::cuda {

CaptureContext::CaptureContext(int device) : device_(device) {
  const Driver& calls = driver();
  CUdevResource whole{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  const bool isMade =
      calls.cuGreenCtxStreamCreate != nullptr &&
      calls.cuDeviceGetDevResource(device, &whole, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS &&
      calls.cuDevResourceGenerateDesc(&description, &whole, 1) == CUDA_SUCCESS &&
      calls.cuGreenCtxCreate(&green, description, device, CU_GREEN_CTX_DEFAULT_STREAM) ==
          CUDA_SUCCESS;
  if (!isMade) return;
  green_.reset(green);
  SAKER_CHECK(calls.cuCtxFromGreenCtx(&context_, green));
}

OwnedStream CaptureContext::makeStream() const {
  CUstream stream = nullptr;
  SAKER_CHECK(driver().cuGreenCtxStreamCreate(&stream, green_.get(), CU_STREAM_NON_BLOCKING, 0));
  return OwnedStream(stream);
}

void CaptureContext::release(cudaGraph_t graph) const {
  for (const cudaGraphNode_t node : nodesOf(graph)) {
    if (typeOfNode(node) != cudaGraphNodeTypeKernel) continue;
    CUDA_KERNEL_NODE_PARAMS parameters{};
    SAKER_CHECK(driver().cuGraphKernelNodeGetParams(node, &parameters));
    if (parameters.kern == nullptr) continue;  // it is bound to its context
    parameters.func = nullptr;
    parameters.ctx = primaryContextOf(device_);
    SAKER_CHECK(driver().cuGraphKernelNodeSetParams(node, &parameters));
  }
}

std::vector<cudaGraphNode_t> nodesOf(cudaGraph_t graph) {
  size_t count = 0;
  SAKER_CHECK(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  if (count > 0) SAKER_CHECK(cudaGraphGetNodes(graph, nodes.data(), &count));
  return nodes;
}

cudaGraphNodeType typeOfNode(cudaGraphNode_t node) {
  cudaGraphNodeType type{};
  SAKER_CHECK(cudaGraphNodeGetType(node, &type));
  return type;
}

}  // namespace saker::cuda
