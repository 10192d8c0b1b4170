// Hopper's implicit GEMM for bfloat16 pixels.
#include "convolution/hopper/gemm.cuh"

namespace saker::kernels::convolution {

template GemmLauncher launchGemm<OperandFormat::BFloat>;

}  // namespace saker::kernels::convolution
