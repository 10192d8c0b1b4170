// Hopper's implicit GEMM for float32 pixels that are split into parts.
#include "convolution/hopper/gemm.cuh"

namespace saker::kernels::convolution {

template GemmLauncher launchGemm<OperandFormat::Split>;

}  // namespace saker::kernels::convolution
