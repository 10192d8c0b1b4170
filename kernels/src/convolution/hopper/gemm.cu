// The implicit-GEMM kernel for Hopper. A block stays for many tiles; its first warpgroups multiply
// and store, and its last warps load.
#include "convolution/ahead.cuh"
#include "convolution/hopper/fragment.cuh"
#include "convolution/hopper/loaders.cuh"
#include "convolution/hopper/wgmma.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kMostThreads = 3 * kWarpgroupThreads;

// Alternating warpgroups pass the tensor cores to each other. That also keeps each within one lap
// of the rings, beyond which parities would be ambiguous.
__device__ __forceinline__ void waitForTurn(int warpgroup) {
  if (warpgroup == 0) asm volatile("bar.sync 1, 256;" ::: "memory");
  if (warpgroup == 1) asm volatile("bar.sync 2, 256;" ::: "memory");
}

__device__ __forceinline__ void passTurn(int warpgroup) {
  if (warpgroup == 0) asm volatile("bar.arrive 2, 256;" ::: "memory");
  if (warpgroup == 1) asm volatile("bar.arrive 1, 256;" ::: "memory");
}

// Starts 32 products for every sum.
template <int kBlocks, int kCount>
__device__ __forceinline__ void multiply32(float (&sums)[kBlocks][kCount], uint32_t rows,
                                           uint32_t columns, int rowBytes) {
  const uint32_t layout = descriptorLayout(rowBytes);
  const uint32_t blockStride = kBlockRows * rowBytes >> kDescriptorShift;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      multiplyAdd(sums[i], descriptor(rows + i * blockStride + 2 * half, layout),
                  descriptor(columns + 2 * half, layout));
    }
  }
}

// Starts all products of the block's tile number `turn`. A stage is handed back one step late, when
// its products are known to be done.
template <int kRowBytes, int kBlocks, int kCount>
__device__ __forceinline__ void multiplyTile(const GemmArguments& arguments, const Block& block,
                                             int turn, int rowOffset, int passingWarpgroup,
                                             float (&sums)[kBlocks][kCount]) {
  constexpr int kWeightStageBytes = 2 * kCount * kRowBytes;
  const bool leads = threadIdx.x % kWarpSize == 0;
  const bool returnsWeights = leads && !arguments.weightsStay;
  const uint32_t firstRows = descriptorAddress(block.pixels() + rowOffset * kRowBytes);
  const uint32_t firstColumns = descriptorAddress(block.address + arguments.weightsOffset);
  RingPosition pixels = RingPosition::after(turn * block.loads, arguments.pixelStages);
  RingPosition weights =
      RingPosition::after(arguments.weightsStay ? 0 : turn * block.loads * arguments.stepsPerLoad,
                          arguments.weightStages);
  uint32_t lastPixels = 0;
  uint32_t lastWeights = 0;
  // A loop that might not run at all would make the compiler wait for each product in turn.
  int load = 0;
#pragma unroll 1
  do {
    block.pixelsFull(pixels.stage).wait(pixels.parity);
    if (arguments.loader == PixelLoader::Gather) fenceAsyncProxy();
    uint32_t rows = firstRows + (pixels.stage * arguments.pixelStageBytes >> kDescriptorShift);
    int across = 0;
    int step = 0;
#pragma unroll 1
    do {
      const uint32_t columns =
          firstColumns + weights.stage * (kWeightStageBytes >> kDescriptorShift);
      block.weightsFull(weights.stage).wait(weights.parity);
      beginProducts();
      multiply32(sums, rows, columns, kRowBytes);
      if constexpr (kRowBytes == 128) multiply32(sums, rows + 4, columns + 4, kRowBytes);
      commitProducts();
      waitForProducts<1>();
      block.weightsEmpty(lastWeights).arriveIf(returnsWeights && (load | step) != 0);
      block.pixelsEmpty(lastPixels).arriveIf(leads && load != 0 && step == 0);
      lastWeights = weights.stage;
      weights.advance(arguments.weightStages);
      const bool wraps = ++across == arguments.stepsAcross;
      rows += (wraps ? arguments.shiftDown : arguments.shiftAcross) >> kDescriptorShift;
      if (wraps) across = 0;
    } while (++step < arguments.stepsPerLoad);
    lastPixels = pixels.stage;
    pixels.advance(arguments.pixelStages);
  } while (++load < block.loads);
  passTurn(passingWarpgroup);
  waitForProducts<0>();
  block.weightsEmpty(lastWeights).arriveIf(returnsWeights);
  block.pixelsEmpty(lastPixels).arriveIf(leads);
}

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
  const Barrier full = block.partialsFull(warp);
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
                                              int warp) {
  constexpr WarpgroupTile kTile{kBlocks * kBlockRows, kColumns};
  const Results& results = arguments.results;
  const int warpgroup = warp / kWarpgroupWarps;
  const bool alternates = arguments.teamwork == Teamwork::Alternating;
  const int rowOffset = alternates ? 0 : warpgroup * kTile.rows;
  const Ownership ownership(arguments, warp);
  const bool owns = !kTile.splits() || ownership.owner == block.rank;
  const bool startsEarly = owns && arguments.storesDirectly;

  for (int turn = alternates ? warpgroup : 0;; turn += alternates ? 2 : 1) {
    const int tile = block.firstTile + turn * block.tileStride;
    if (tile >= arguments.tiles) return;
    uint32_t rowTile = tile;
    const int column = arguments.columnTiles.split(rowTile) * kColumns;
    Fragment<kBlocks, kColumns> fragment;
    fragment.place(arguments, rowTile * arguments.tileRows + rowOffset, column);
    fragment.start(results, startsEarly && results.bias != nullptr);
    computeNow(fragment.outputOffsets);
    if (turn < 2) waitForEarlierKernels();
    // As the sums' first value, the residual arrives while the first pixels do.
    if (startsEarly && results.addsBefore) fragment.addResidual(results);
    if (startsEarly && results.addsAfter) fragment.prefetchResidual(results);

    if (alternates && turn > 0) waitForTurn(warpgroup);
    const int passing = alternates && tile + block.tileStride < arguments.tiles ? warpgroup : -1;
    computeNow(fragment.sums);  // no ordinary use of the sums may move between the products
    if (arguments.rowBytes == 128) {
      multiplyTile<128>(arguments, block, turn, rowOffset, passing, fragment.sums);
    } else {
      multiplyTile<64>(arguments, block, turn, rowOffset, passing, fragment.sums);
    }
    computeNow(fragment.sums);

    if constexpr (kTile.splits()) {
      if (arguments.splits.value > 1) {
        exchangePartials(arguments, block, ownership, warp, fragment.sums[0]);
      }
    }
    if (__builtin_expect(startsEarly, true)) {
      fragment.activate(results);
      if (results.addsAfter) fragment.addResidual(results);
      fragment.store(results);
    } else if (owns) {
      fragment.finishInLoop(arguments);
    }
  }
}

template <int kRows, int kColumns>
__global__ void __launch_bounds__(kMostThreads, WarpgroupTile{kRows, kColumns}.isLight() ? 2 : 1)
    implicitGemm(const __grid_constant__ CUtensorMap pixels,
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
    multiplyTiles<kRows / kBlockRows, kColumns>(arguments, block, warp);
    return;
  }
  const bool first = warp == arguments.multiplyingWarps;
  if (first && electOne()) loadWeights(arguments, block, kColumns);
  __syncwarp();
  if (gathers) {
    gatherPixels(arguments, block);
  } else if (!first && electOne()) {
    loadPixels(arguments, block, pixels);
  }
}

}  // namespace

cudaError_t launchGemm(const Gpu& gpu, const GemmPlan& plan, const CUtensorMap& pixels,
                       const ConvolutionOperands& operands, const Results& results,
                       cudaStream_t stream) {
  GemmArguments arguments = plan.arguments;
  arguments.input = operands.input;
  arguments.weights = operands.weights;
  arguments.results = results;
  arguments.storesDirectly = canStoreDirectly(results);
  const LaunchShape shape{dim3(plan.blocks), dim3(plan.threads),
                          static_cast<size_t>(plan.sharedBytes), dim3(arguments.splits.value)};
#define SAKER_LAUNCH(height, width)                                                    \
  if (plan.tile.rows == height && plan.tile.columns == width) {                        \
    return launch(gpu, stream, shape, implicitGemm<height, width>, pixels, arguments); \
  }
  SAKER_WARPGROUP_TILES(SAKER_LAUNCH)
#undef SAKER_LAUNCH
  return cudaErrorInvalidConfiguration;
}

}  // namespace saker::kernels::convolution
