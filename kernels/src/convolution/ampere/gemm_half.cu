// The tiled GEMM's kernels for float16.
#include "convolution/ampere/gemm.cuh"

namespace saker::kernels::convolution::ampere {

std::vector<GemmKernel> halfKernels() {
  return kernelsOf<HalfFormat, NarrowEpilogue, Tile<128, 128, 64, 64, 128, 1, 3>,
                   Tile<96, 128, 48, 64, 128, 1, 3>, Tile<128, 64, 32, 64, 128, 1, 3>,
                   Tile<128, 64, 32, 64, 64, 1, 3>, Tile<64, 64, 32, 32, 128, 1, 3>,
                   Tile<128, 32, 32, 32, 64, 1, 3>, Tile<256, 64, 64, 64, 64, 3, 3>,
                   Tile<128, 64, 32, 64, 64, 3, 3>, Tile<128, 32, 32, 32, 64, 3, 2>>();
}

}  // namespace saker::kernels::convolution::ampere
