// The tiled GEMM's kernels for 8-bit integers.
#include "convolution/ampere/gemm.cuh"

namespace saker::kernels::convolution::ampere {

std::vector<GemmKernel> byteKernels() {
  return kernelsOf<ByteFormat, NarrowEpilogue, Tile<128, 128, 64, 64, 64, 1, 3>,
                   Tile<96, 128, 48, 64, 128, 1, 3>, Tile<128, 64, 32, 64, 64, 1, 3>,
                   Tile<128, 32, 32, 32, 64, 1, 3>, Tile<128, 64, 64, 32, 64, 3, 2>,
                   Tile<256, 32, 64, 32, 64, 3, 2>>();
}

}  // namespace saker::kernels::convolution::ampere
