// Hopper's implicit GEMM for float16 pixels.
#include "convolution/hopper/gemm.cuh"

namespace saker::kernels::convolution {

template GemmLauncher launchGemm<OperandFormat::Half>;

}  // namespace saker::kernels::convolution
