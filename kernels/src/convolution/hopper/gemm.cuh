// The implicit-GEMM kernel for Hopper. A block stays for many tiles; its first warpgroups multiply
// and store, and its last warps load. The operand format picks a main loop and an epilogue.
#pragma once

#include "convolution/hopper/float_epilogue.cuh"
#include "convolution/hopper/loaders.cuh"
#include "convolution/hopper/pack_epilogue.cuh"
#include "convolution/hopper/partial_sums.cuh"
#include "convolution/hopper/products.cuh"
#include "convolution/hopper/split_products.cuh"

namespace saker::kernels::convolution {

// A multiplying warp's work on its tiles.
template <OperandFormat kFormat, int kBlocks, int kColumns, bool kNormalizes>
class Multiplier {
  static constexpr bool kSplits =
      WarpgroupTile{kBlocks * kBlockRows, kColumns}.splits() && !kNormalizes;
  static constexpr bool kIsQuick = WarpgroupTile{kBlocks * kBlockRows, kColumns}.isQuick();
  static constexpr bool kWarmsUp = kBlocks * kColumns <= 128;
  using Epilogue = std::conditional_t<readsFloat32(kFormat), FloatEpilogue<kBlocks, kColumns>,
                                      PackEpilogue<kFormat, kBlocks, kColumns, kNormalizes>>;

 public:
  __device__ __forceinline__ Multiplier(const GemmArguments& arguments, const Block& block,
                                        const TensorMaps& maps, int warp)
      : arguments_(arguments),
        block_(block),
        warp_(warp),
        warpgroup_(warp / kWarpgroupWarps),
        alternates_(arguments.teamwork == Teamwork::Alternating),
        rowOffset_(alternates_ ? 0 : warpgroup_ * kBlocks * kBlockRows),
        ownership_(arguments.splits, warp),
        owns_(!kSplits || ownership_.owner == block.rank),
        epilogue_(arguments, block, maps, warp, owns_) {}

  // A small layer runs its epilogue once, and would wait for each of its instructions and arguments
  // to be fetched. So it first goes through a dry run, with no products and no rows, while the
  // earlier kernel finishes.
  __device__ __forceinline__ void run() {
    const int turnStride = alternates_ ? 2 : 1;
    const bool warmsUp = kWarmsUp && arguments_.warmsUp && owns_ && arguments_.storesDirectly;
    const bool takesTurns = kFormat == OperandFormat::Split && arguments_.takesTurns;
    if (takesTurns && warpgroup_ == 1) passTurn(1);
    for (int done = warmsUp ? -1 : 0;; ++done) {
      const int turn = (alternates_ ? warpgroup_ : 0) + max(done, 0) * turnStride;
      const int tile = block_.firstTile + turn * block_.tileStride;
      if (tile >= block_.endTile) break;
      const TilePlace place{firstRowOf(arguments_, tile) + rowOffset_,
                            firstColumnOf(arguments_, tile, kColumns), done};
      epilogue_.run(place, [&](auto& sums) { multiply(tile, turn, done, sums); });
    }
    if (takesTurns && warpgroup_ == 0) waitForTurn(0);
    epilogue_.drain();
  }

 private:
  template <ElementType kType, class Sums>
  __device__ __forceinline__ void multiplyAs(int tile, int turn, int done, Sums& sums) {
    const int passing = alternates_ && tile + block_.tileStride < block_.endTile ? warpgroup_ : -1;
    const auto run = [&](auto hasWeights) {
      constexpr bool kHasWeights = decltype(hasWeights)::value;
      if constexpr (kNormalizes) {
        const int before = tile - (alternates_ ? 2 : 1) * block_.tileStride;
        const bool hasNewRows =
            done == 0 || firstRowOf(arguments_, tile) != firstRowOf(arguments_, before);
        multiplyNormalized<kHasWeights>(arguments_, block_, turn, rowOffset_, passing, hasNewRows,
                                        factors_, sums);
      } else {
        multiplyTile<kType, kHasWeights>(arguments_, block_, turn, rowOffset_, passing, sums);
      }
    };
    if (kIsQuick && arguments_.weightsStay && (done > 0 || arguments_.weightsComeEarly)) {
      run(std::true_type());
    } else {
      run(std::false_type());
    }
  }

  // `done` counts the tiles that this warp has had before.
  template <class Sums>
  __device__ __forceinline__ void multiply(int tile, int turn, int done, Sums& sums) {
    if (done == 0 && arguments_.weightsComeEarly) {
#pragma unroll 1
      for (int step = 0; step < block_.loads * arguments_.stepsPerLoad; ++step) {
        block_.weightsFull(step).wait(0);
      }
    }
    if (alternates_ && turn > 0) waitForTurn(warpgroup_);
    computeNow(sums);  // no ordinary use of the sums may move between the products
    if constexpr (kFormat == OperandFormat::Split) {
      multiplySplitTile(arguments_, block_, turn, rowOffset_, sums[0]);
    } else if constexpr (kFormat == OperandFormat::Tf32) {
      multiplyAs<ElementType::Float32>(tile, turn, done, sums);
    } else if constexpr (kFormat == OperandFormat::Half) {
      multiplyAs<ElementType::Float16>(tile, turn, done, sums);
    } else if constexpr (kFormat == OperandFormat::BFloat) {
      multiplyAs<ElementType::BFloat16>(tile, turn, done, sums);
    } else if constexpr (kFormat == OperandFormat::Float8) {
      multiplyAs<ElementType::Float8>(tile, turn, done, sums);
    } else if (arguments_.inputType == ElementType::Int8) {
      multiplyAs<ElementType::Int8>(tile, turn, done, sums);
    } else {
      multiplyAs<ElementType::UInt8>(tile, turn, done, sums);
    }
    computeNow(sums);
    if constexpr (kSplits) {
      if (arguments_.splits.value == 1) return;
      const int offset = arguments_.partialsOffset;
      exchangePartials(arguments_.splits.value, block_.rank, ownership_,
                       {block_.memory + offset, block_.address + offset, block_.warpFull(warp_)},
                       sums[0]);
    }
  }

  const GemmArguments& arguments_;
  const Block& block_;
  int warp_;
  int warpgroup_;
  bool alternates_;
  int rowOffset_;
  Ownership ownership_;
  bool owns_;
  Epilogue epilogue_;
  float factors_[2 * kBlocks] = {};  // that normalise the rows of the last tile
};

template <OperandFormat kFormat, int kRows, int kColumns, bool kNormalizes>
__global__ void __launch_bounds__(limitsOf(kFormat, {kRows, kColumns}).threads(),
                                  limitsOf(kFormat, {kRows, kColumns}).blocks)
    implicitGemm(const __grid_constant__ TensorMaps maps,
                 const __grid_constant__ GemmArguments arguments) {
  constexpr int kElementBytes = dataBytesOf(kFormat);
  constexpr BlockLimits kLimits = limitsOf(kFormat, {kRows, kColumns});
  extern __shared__ __align__(kStageAlignment) char stages[];
  releaseNextKernel();
  const Block block(arguments, stages, kNormalizes && arguments.takesRuns);
  const bool gathers = arguments.loader == PixelLoader::Gather;
  // The shuffle tells the compiler that whole warps branch together.
  const int warp = __shfl_sync(~0U, threadIdx.x / kWarpSize, 0);
  block.initialiseBarriers(arguments, warp);
  if (gathers) fillGatherTable<kElementBytes>(arguments, block);
  __syncthreads();
  if (arguments.splits.value > 1) {
    arriveInCluster();
    waitForCluster();
  }

  if (warp < arguments.multiplyingWarps) {
    if constexpr (kLimits.movesRegisters()) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kLimits.multiplyingRegisters));
    }
    Multiplier<kFormat, kRows / kBlockRows, kColumns, kNormalizes>(arguments, block, maps, warp)
        .run();
    return;
  }
  if constexpr (kLimits.movesRegisters()) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kLimits.loadingRegisters));
  }
  if (warp == arguments.multiplyingWarps && electOne()) loadWeights(arguments, block, kColumns);
  __syncwarp();
  if (gathers) {
    gatherPixels<kElementBytes>(arguments, block);
  } else if (warp == arguments.multiplyingWarps + 1 && electOne()) {
    if (arguments.stagesResults) prefetchMap(maps.output);
    loadPixels(arguments, block, kColumns, maps.pixels);
  }
}

// Each format's file instantiates it, and so compiles that format's kernels.
template <OperandFormat kFormat, bool kNormalizes>
cudaError_t launchGemm(const Gpu& gpu, const GemmPlan& plan, const TensorMaps& maps,
                       cudaStream_t stream) {
  const GemmArguments& arguments = plan.arguments;
  const LaunchShape shape{dim3(plan.blocks), dim3(plan.threads),
                          static_cast<size_t>(plan.sharedBytes), dim3(arguments.splits.value)};
#define SAKER_LAUNCH(height, width)                                                              \
  if constexpr (hasKernel(kFormat, {height, width}, kNormalizes)) {                              \
    if (plan.tile.rows == height && plan.tile.columns == width) {                                \
      return launch(gpu, stream, shape, implicitGemm<kFormat, height, width, kNormalizes>, maps, \
                    arguments);                                                                  \
    }                                                                                            \
  }
  SAKER_WARPGROUP_TILES(SAKER_LAUNCH)
#undef SAKER_LAUNCH
  return cudaErrorInvalidConfiguration;
}

}  // namespace saker::kernels::convolution
