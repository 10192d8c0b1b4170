// Hopper's implicit GEMM for FP8 pixels.
#include "convolution/hopper/gemm.cuh"

namespace saker::kernels::convolution {

template GemmLauncher launchGemm<OperandFormat::Float8>;

}  // namespace saker::kernels::convolution
