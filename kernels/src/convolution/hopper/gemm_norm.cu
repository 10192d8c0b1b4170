// Hopper's implicit GEMM for float16 pixels that it normalises.
#include "convolution/hopper/gemm.cuh"

namespace saker::kernels::convolution {

template GemmLauncher launchGemm<OperandFormat::Half, true>;

}  // namespace saker::kernels::convolution
