// The tiled GEMM's kernels for FP8, whose instruction came with sm_89.
#include "convolution/ampere/gemm.cuh"

namespace saker::kernels::convolution::ampere {

struct Float8Instruction {
  __device__ __forceinline__ void operator()(float (&sums)[4], uint2 upper, uint2 lower,
                                             uint2 column) const {
#if __CUDA_ARCH__ >= 890
    SAKER_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f", sums, upper, lower, column);
#endif
  }
};

using Float8Format = PlainFormat<Float8Instruction>;

struct Float8Epilogue : NarrowEpilogue {
  static constexpr bool kScales = true;
};

std::vector<GemmKernel> float8Kernels() {
  return kernelsOf<Float8Format, Float8Epilogue, Tile<128, 128, 64, 64, 64, 1, 3>,
                   Tile<96, 128, 48, 64, 128, 1, 3>, Tile<128, 64, 32, 64, 64, 1, 3>>();
}

}  // namespace saker::kernels::convolution::ampere
