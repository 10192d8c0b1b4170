// The implicit-GEMM kernel for Hopper. A block stays for many tiles; its first warpgroups multiply
// and store, and its last warps load.
#include "convolution/ahead.cuh"

#include "convolution/hopper/loaders.cuh"
#include "convolution/hopper/products.cuh"
#include "convolution/hopper/staging.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kMostThreads = 3 * kWarpgroupThreads;

// Where the blocks of a cluster split a tile's sum, each warp's rows belong to one of them. The
// others send it their partial sums, which it adds in the order of their ranks.
struct Ownership {
  int owner;
  int slot;  // among the warps that the owner collects

  __device__ __forceinline__ Ownership(const GemmArguments& arguments, uint32_t warp) {
    owner = arguments.splits.split(warp);
    slot = warp;
  }
};

template <int kCount>
__device__ __forceinline__ void exchangePartials(const GemmArguments& arguments, const Block& block,
                                                 const Ownership& ownership, int warp,
                                                 float (&sums)[kCount]) {
  constexpr int kLineBytes = kWarpSize * sizeof(float4);
  constexpr int kPartialBytes = kCount / 4 * kLineBytes;
  const int senders = arguments.splits.value - 1;
  const int lane = threadIdx.x % kWarpSize;
  const int offset =
      arguments.partialsOffset + ownership.slot * senders * kPartialBytes + lane * sizeof(float4);
  const Barrier full = block.warpFull(warp);
  if (block.rank != ownership.owner) {
    const int sender = block.rank - (block.rank > ownership.owner ? 1 : 0);
    const uint32_t to = inBlock(block.address + offset + sender * kPartialBytes, ownership.owner);
    const Barrier arrived{inBlock(full.address, ownership.owner)};
#pragma unroll
    for (int i = 0; i < kCount / 4; ++i) sendFloats(to + i * kLineBytes, sums + 4 * i, arrived);
    return;
  }
  if (lane == 0) full.arriveExpecting(senders * kPartialBytes);
  full.wait(0);
  const auto* partial = reinterpret_cast<const float4*>(block.memory + offset);
#pragma unroll 1
  for (int sender = 0; sender < senders; ++sender) {
#pragma unroll
    for (int i = 0; i < kCount; i += 4, partial += kWarpSize) {
      const float4 four = *partial;
      sums[i] += four.x;
      sums[i + 1] += four.y;
      sums[i + 2] += four.z;
      sums[i + 3] += four.w;
    }
  }
}

template <int kBlocks, int kColumns>
__device__ __forceinline__ void multiplyTiles(const GemmArguments& arguments, const Block& block,
                                              const TensorMaps& maps, int warp) {
  constexpr WarpgroupTile kTile{kBlocks * kBlockRows, kColumns};
  const Results& results = arguments.results;
  const int warpgroup = warp / kWarpgroupWarps;
  const bool alternates = arguments.teamwork == Teamwork::Alternating;
  const int turnStride = alternates ? 2 : 1;
  const int rowOffset = alternates ? 0 : warpgroup * kTile.rows;
  const Ownership ownership(arguments, warp);
  const bool owns = !kTile.splits() || ownership.owner == block.rank;
  const bool unrolled = owns && arguments.storesDirectly;
  const bool staged = kTile.stages() && arguments.stagesResults;
  const Staging<kBlocks, kColumns> staging(arguments, block, maps, warp);

  for (int turn = alternates ? warpgroup : 0, done = 0;; turn += turnStride, ++done) {
    const int tile = block.firstTile + turn * block.tileStride;
    if (tile >= arguments.tiles) break;
    const int row = firstRowOf(arguments, tile) + rowOffset;
    const int column = firstColumnOf(arguments, tile, kColumns);
    Fragment<kBlocks, kColumns> fragment;
    fragment.place(arguments, row, column);
    fragment.start(results, unrolled && results.bias != nullptr);
    computeNow(fragment.outputOffsets);
    if (done == 0) waitForEarlierKernels();

    if (staged && results.residual.data != nullptr) {
      staging.loadResidual(row, column);
      if (const int next = tile + turnStride * block.tileStride; next < arguments.tiles) {
        staging.prefetchResidual(firstRowOf(arguments, next) + rowOffset,
                                 firstColumnOf(arguments, next, kColumns));
      }
      __syncwarp();
    } else if (unrolled) {
      // As the sums' first value, the residual arrives while the first pixels do.
      if (results.addsBefore) fragment.addResidual(results);
      if (results.addsAfter) fragment.prefetchResidual(results);
    }
    if (done == 0 && arguments.weightsComeEarly) {
#pragma unroll 1
      for (int step = 0; step < block.loads * arguments.stepsPerLoad; ++step)
        block.weightsFull(step).wait(0);
    }

    if (alternates && turn > 0) waitForTurn(warpgroup);
    const int passing = alternates && tile + block.tileStride < arguments.tiles ? warpgroup : -1;
    computeNow(fragment.sums);  // no ordinary use of the sums may move between the products
    if (kTile.isQuick() && arguments.weightsStay && (done > 0 || arguments.weightsComeEarly)) {
      multiplyTile<true>(arguments, block, turn, rowOffset, passing, fragment.sums);
    } else {
      multiplyTile<false>(arguments, block, turn, rowOffset, passing, fragment.sums);
    }
    computeNow(fragment.sums);

    if constexpr (kTile.splits()) {
      if (arguments.splits.value > 1)
        exchangePartials(arguments, block, ownership, warp, fragment.sums[0]);
    }
    if (__builtin_expect(!unrolled, false)) {
      if (owns) fragment.finishInLoop(arguments);
      continue;
    }
    if (staged && results.addsBefore) staging.addResidual(fragment, done % 2);
    fragment.activate(results);
    if (staged) {
      if (results.addsAfter) staging.addResidual(fragment, done % 2);
      staging.store(fragment, row, column);
    } else {
      if (results.addsAfter) fragment.addResidual(results);
      fragment.store(results);
    }
  }
  if (staged) staging.drain();
}

template <int kRows, int kColumns>
__global__ void __launch_bounds__(kMostThreads, WarpgroupTile{kRows, kColumns}.isLight() ? 2 : 1)
    implicitGemm(const __grid_constant__ TensorMaps maps,
                 const __grid_constant__ GemmArguments arguments) {
  extern __shared__ __align__(kStageAlignment) char stages[];
  releaseNextKernel();
  const Block block(arguments, stages);
  const bool gathers = arguments.loader == PixelLoader::Gather;
  // The shuffle tells the compiler that whole warps branch together.
  const int warp = __shfl_sync(~0U, threadIdx.x / kWarpSize, 0);
  block.initialiseBarriers(arguments, warp);
  if (gathers) fillGatherTable(arguments, block);
  __syncthreads();
  if (arguments.splits.value > 1) {
    arriveInCluster();
    waitForCluster();
  }

  if (warp < arguments.multiplyingWarps) {
    multiplyTiles<kRows / kBlockRows, kColumns>(arguments, block, maps, warp);
    return;
  }
  const bool first = warp == arguments.multiplyingWarps;
  if (first && electOne()) loadWeights(arguments, block, kColumns);
  __syncwarp();
  if (gathers) {
    gatherPixels(arguments, block);
  } else if (!first && electOne()) {
    if (arguments.stagesResults) prefetchMap(maps.output);
    loadPixels(arguments, block, maps.pixels);
  }
}

}  // namespace

cudaError_t launchGemm(const Gpu& gpu, const GemmPlan& plan, const TensorMaps& maps,
                       cudaStream_t stream) {
  const GemmArguments& arguments = plan.arguments;
  const LaunchShape shape{dim3(plan.blocks), dim3(plan.threads),
                          static_cast<size_t>(plan.sharedBytes), dim3(arguments.splits.value)};
#define SAKER_LAUNCH(height, width)                                                  \
  if (plan.tile.rows == height && plan.tile.columns == width) {                      \
    return launch(gpu, stream, shape, implicitGemm<height, width>, maps, arguments); \
  }
  SAKER_WARPGROUP_TILES(SAKER_LAUNCH)
#undef SAKER_LAUNCH
  return cudaErrorInvalidConfiguration;
}

}  // namespace saker::kernels::convolution
