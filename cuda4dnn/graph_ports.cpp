// Reads, compares and rewrites the arguments of kernel nodes.
#include "graph_ports.hpp"

#include <cstring>

#include "csl/capture_context.hpp"
#include "csl/check.hpp"
#include "runtime/backend.hpp"

namespace saker::cuda {
namespace {

// What a node that is no kernel touches. Nothing where that cannot be told.
std::optional<std::pair<void*, void*>> addressesOfNode(cudaGraphNode_t node) {
  if (typeOfNode(node) == cudaGraphNodeTypeMemcpy) {
    cudaMemcpy3DParms copy{};
    SAKER_CHECK(cudaGraphMemcpyNodeGetParams(node, &copy));
    return std::pair(copy.srcPtr.ptr, copy.dstPtr.ptr);
  }
  if (typeOfNode(node) != cudaGraphNodeTypeMemset) return std::nullopt;
  cudaMemsetParams fill{};
  SAKER_CHECK(cudaGraphMemsetNodeGetParams(node, &fill));
  return std::pair(fill.dst, fill.dst);
}

// Saker's own kernels take addresses only as they are.
bool isSakers(CUfunction function) {
  const char* name = nullptr;
  SAKER_CHECK(driver().cuFuncGetName(&name, function));
  return std::string_view(name).find("saker") != std::string_view::npos;
}

int64_t wordAt(const std::vector<std::byte>& bytes, size_t offset) {
  int64_t word = 0;
  std::memcpy(&word, &bytes[offset], sizeof(word));
  return word;
}

}  // namespace

std::optional<GraphPorts::Kernel> GraphPorts::read(CUgraphNode node) {
  Kernel kernel{node};
  const CUDA_KERNEL_NODE_PARAMS& parameters = kernel.parameters;
  SAKER_CHECK(driver().cuGraphKernelNodeGetParams(node, &kernel.parameters));
  if (parameters.func == nullptr || parameters.kernelParams == nullptr) return std::nullopt;
  std::vector<size_t> offsets;
  size_t offset = 0;
  size_t size = 0;
  while (driver().cuFuncGetParamInfo(parameters.func, offsets.size(), &offset, &size) ==
         CUDA_SUCCESS) {
    kernel.arguments.resize(roundUp(static_cast<int64_t>(offset + size), sizeof(int64_t)));
    std::memcpy(&kernel.arguments[offset], parameters.kernelParams[offsets.size()], size);
    offsets.push_back(offset);
  }
  if (offsets.empty()) return std::nullopt;
  for (const size_t each : offsets) kernel.starts.push_back(&kernel.arguments[each]);
  return kernel;
}

// The padding in a struct differs too, with what was on the stack. That is mostly in a word's high
// half, while anything that is worked out from an address changes the low one.
bool GraphPorts::addKernel(CUgraphNode node, CUgraphNode again, CUgraphNode shifted, size_t ports) {
  std::optional<Kernel> kernel = read(node);
  const std::optional<Kernel> before = read(again);
  const std::optional<Kernel> after = read(shifted);
  if (!kernel || !before || !after || kernel->parameters.func != before->parameters.func ||
      kernel->parameters.func != after->parameters.func) {
    return false;
  }
  bool hasOtherChanges = false;
  for (size_t offset = 0; offset < kernel->arguments.size(); offset += sizeof(int64_t)) {
    const int64_t word = wordAt(before->arguments, offset);
    const auto change = static_cast<int64_t>(
        static_cast<uint64_t>(wordAt(after->arguments, offset)) - static_cast<uint64_t>(word));
    const auto port = static_cast<size_t>(change / trialShiftOf(0) - 1);
    if (port < ports && change == trialShiftOf(port)) {
      kernel->places.push_back({offset, port, wordAt(kernel->arguments, offset)});
    } else {
      hasOtherChanges |= static_cast<uint32_t>(change) != 0;
    }
  }
  if (kernel->places.empty()) return true;
  if (hasOtherChanges && !isSakers(kernel->parameters.func)) return false;
  kernels_.push_back(std::move(*kernel));
  return true;
}

std::optional<GraphPorts> GraphPorts::find(CUgraph graph, CUgraph again, CUgraph shifted,
                                           size_t ports) {
  const std::vector<CUgraphNode> nodes = nodesOf(graph);
  const std::vector<CUgraphNode> before = nodesOf(again);
  const std::vector<CUgraphNode> after = nodesOf(shifted);
  if (driver().cuFuncGetParamInfo == nullptr || nodes.size() != before.size() ||
      nodes.size() != after.size()) {
    return std::nullopt;
  }
  GraphPorts found;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const cudaGraphNodeType type = typeOfNode(nodes[i]);
    if (type != typeOfNode(before[i]) || type != typeOfNode(after[i])) return std::nullopt;
    if (type == cudaGraphNodeTypeKernel) {
      if (!found.addKernel(nodes[i], before[i], after[i], ports)) return std::nullopt;
    } else if (!addressesOfNode(nodes[i]) ||
               addressesOfNode(nodes[i]) != addressesOfNode(after[i])) {
      return std::nullopt;
    }
  }
  return found;
}

void GraphPorts::move(CUgraphExec instance, std::span<const int64_t> shifts) {
  for (Kernel& kernel : kernels_) {
    bool hasMoved = false;
    for (const auto& [offset, port, captured] : kernel.places) {
      const int64_t address = captured + shifts[port];
      hasMoved |= address != wordAt(kernel.arguments, offset);
      std::memcpy(&kernel.arguments[offset], &address, sizeof(address));
    }
    if (!hasMoved) continue;
    kernel.parameters.kernelParams = kernel.starts.data();
    kernel.parameters.extra = nullptr;
    SAKER_CHECK(driver().cuGraphExecKernelNodeSetParams(instance, kernel.node, &kernel.parameters));
  }
}

}  // namespace saker::cuda
