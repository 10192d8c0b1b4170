// The tiled GEMM's kernels for float32, rounded to TF32 or split.
#include "convolution/ampere/float32.cuh"
#include "convolution/ampere/gemm.cuh"

namespace saker::kernels::convolution::ampere {

std::vector<GemmKernel> tf32Kernels() {
  return kernelsOf<Tf32Format, FloatEpilogue, Tile<128, 128, 64, 64, 128, 1, 3>,
                   Tile<64, 64, 32, 32, 128, 1, 3>, Tile<128, 32, 32, 32, 64, 1, 3>,
                   Tile<128, 64, 64, 32, 64, 3, 2>>();
}

std::vector<GemmKernel> splitKernels() {
  constexpr int kPartsBytes = kSplitParts * kSplitRowBytes;
  return kernelsOf<SplitFormat, FloatEpilogue, Tile<128, 64, 32, 64, 128, 1, 3, kPartsBytes>,
                   Tile<64, 32, 16, 32, 128, 1, 3, kPartsBytes>>();
}

}  // namespace saker::kernels::convolution::ampere
