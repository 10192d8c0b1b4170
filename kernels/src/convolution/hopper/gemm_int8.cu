// Hopper's implicit GEMM for 8-bit pixels.
#include "convolution/hopper/gemm.cuh"

namespace saker::kernels::convolution {

template GemmLauncher launchGemm<OperandFormat::Bytes>;

}  // namespace saker::kernels::convolution
