// DrawMasks, with a thread for each word.
#include "kernels/frames.hpp"
#include "launch.cuh"

namespace saker::kernels {
namespace {

// Few, so that the words of a small mask still spread over the multiprocessors.
constexpr int kMaskThreads = 64;

__global__ void __launch_bounds__(kMaskThreads)
    drawMaskWords(const __grid_constant__ MaskSources sources, uint32_t* words, int count) {
  const auto index = static_cast<int>(blockIdx.x * kMaskThreads + threadIdx.x);
  beginKernel();
  if (index < count) words[index] = sources.wordAt(index);
}

}  // namespace

cudaError_t drawMasks(const Gpu& gpu, cudaStream_t stream, const MaskSources& sources,
                      uint32_t* words, int count) {
  const dim3 grid((count + kMaskThreads - 1) / kMaskThreads);
  return launch(gpu, stream, {grid, dim3(kMaskThreads)}, drawMaskWords, sources, words, count);
}

}  // namespace saker::kernels
