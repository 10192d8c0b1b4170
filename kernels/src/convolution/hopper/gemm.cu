// Hopper's implicit GEMM for float16 pixels.
#include "convolution/hopper/gemm.cuh"

namespace saker::kernels::convolution {

cudaError_t launchHalfGemm(const Gpu& gpu, const GemmPlan& plan, const TensorMaps& maps,
                           cudaStream_t stream) {
  return launchGemm<float>(gpu, plan, maps, stream);
}

}  // namespace saker::kernels::convolution
