// Where a CUDA graph's kernels have the addresses of the caller's tensors among their arguments.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "csl/driver.hpp"

namespace saker::cuda {

class GraphPorts {
 public:
  // A library's arguments are opaque, so the places are told by comparing two more graphs of the
  // same work, the second on tensors that are moved by trialShiftOf. Nothing if an address may be
  // held in another form. `graph` must outlive the result.
  static std::optional<GraphPorts> find(CUgraph graph, CUgraph again, CUgraph shifted,
                                        size_t ports);

  // Of an instance of the graph. Launches that are queued already keep their addresses.
  void move(CUgraphExec instance, std::span<const int64_t> shifts);

 private:
  struct Place {
    size_t offset;  // among the arguments
    size_t port;
    int64_t captured;
  };
  struct Kernel {
    CUgraphNode node = nullptr;
    CUDA_KERNEL_NODE_PARAMS parameters{};
    std::vector<std::byte> arguments;  // as they lie for the kernel
    std::vector<void*> starts;         // of each
    std::vector<Place> places;
  };

  static std::optional<Kernel> read(CUgraphNode node);
  bool addKernel(CUgraphNode node, CUgraphNode again, CUgraphNode shifted, size_t ports);

  std::vector<Kernel> kernels_;  // that have any
};

}  // namespace saker::cuda
