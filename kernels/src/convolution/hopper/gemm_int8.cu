// Hopper's implicit GEMM for 8-bit pixels.
#include "convolution/hopper/gemm.cuh"

namespace saker::kernels::convolution {

cudaError_t launchByteGemm(const Gpu& gpu, const GemmPlan& plan, const TensorMaps& maps,
                           cudaStream_t stream) {
  return launchGemm<int32_t>(gpu, plan, maps, stream);
}

}  // namespace saker::kernels::convolution
