// Puts a main loop, a format and an epilogue together.
#pragma once

#include "convolution/ampere/epilogue.cuh"
#include "convolution/ampere/formats.cuh"
#include "convolution/ampere/main_loop.cuh"

namespace saker::kernels::convolution::ampere {

// All the threads of the grid share this.
__device__ __forceinline__ void prefetchUpcoming(const ConvolutionOperands::Upcoming& upcoming) {
  constexpr size_t kFetchBytes = 64;
#pragma unroll 1
  for (size_t i = (threadIdx.x + size_t{blockIdx.x} * blockDim.x) * kFetchBytes; i < upcoming.bytes;
       i += kFetchBytes * gridDim.x * blockDim.x) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const char*>(upcoming.data) + i));
  }
}

template <class Format, class Epilogue, class Tile>
__global__ void __launch_bounds__(Tile::kThreads, Tile::kBlocksPerMultiprocessor)
    tiledGemm(const __grid_constant__ GemmArguments arguments) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(kLineBytes) char shared[];
  releaseNextKernel();
  const Tile tile(arguments);
  typename Format::Sum sums[Tile::kRowBlocks][Tile::kColumnBlocks][4] = {};
  sumTile<Format>(arguments, tile, shared, sums,
                  [&] { prefetchResidual<Epilogue::kPack>(arguments, tile); });
  prefetchUpcoming(arguments.upcoming);
  finishTile<Epilogue>(arguments, tile, sums);
#else
  __trap();
#endif
}

template <class Format, class Epilogue, class Tile>
cudaError_t launchGemm(const Gpu& gpu, GemmArguments arguments, cudaStream_t stream) {
  arguments.finishesQuickly = Epilogue::suits(arguments.results);
  const LaunchShape shape{
      dim3(divideUp(arguments.rows, Tile::kUsefulRows) * arguments.columnTiles.value),
      dim3(Tile::kThreads), static_cast<size_t>(arguments.ringBytes)};
  return launch(gpu, stream, shape, tiledGemm<Format, Epilogue, Tile>, arguments);
}

template <class Format, class Epilogue, class... Tiles>
std::vector<GemmKernel> kernelsOf() {
  return {{Tiles::kTiling, Epilogue::kPack, launchGemm<Format, Epilogue, Tiles>}...};
}

}  // namespace saker::kernels::convolution::ampere
