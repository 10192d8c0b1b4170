// Kernels that NVRTC compiles from source, cached in memory and on disk.
#pragma once

#include <span>
#include <string>

#include "csl/resources.hpp"
#include "kernels/tensor_view.hpp"

namespace saker::cuda {

class Context;

// Machine code for the architecture, or PTX for one that is newer than NVRTC. Needs no GPU.
std::string compileKernel(const std::string& source, int architecture);

// The source defines `extern "C" __global__ void run(...)`, which waits for the kernel before it as
// those of kernels/src/launch.cuh do. Functions are device functions unless they say otherwise.
class RuntimeKernel {
 public:
  // The source is `prelude + body`. A body always comes with the same prelude.
  static std::shared_ptr<const RuntimeKernel> get(Context& context, std::string_view prelude,
                                                  const std::string& body);

  // Null unless it is loaded.
  static std::shared_ptr<const RuntimeKernel> find(Context& context, const std::string& body);

  RuntimeKernel(std::string code, const kernels::Gpu& gpu);

  void launch(cudaStream_t stream, unsigned blocks, unsigned threads,
              std::span<void*> arguments) const;

 private:
  std::string code_;  // the driver may read it as late as the first launch
  Owned<cudaLibrary_t, cudaLibraryUnload> library_;
  cudaKernel_t kernel_ = nullptr;
  bool startsEarly_ = false;
};

}  // namespace saker::cuda
