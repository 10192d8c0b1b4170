// Hopper's implicit GEMM for float32 pixels that are rounded to TF32.
#include "convolution/hopper/gemm.cuh"

namespace saker::kernels::convolution {

template GemmLauncher launchGemm<OperandFormat::Tf32>;

}  // namespace saker::kernels::convolution
