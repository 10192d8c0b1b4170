// The implicit-GEMM kernel for Hopper. A block stays for many tiles; its first warpgroups multiply
// and store, and its last warps load. Sum is float for float16 pixels, and int32_t for 8-bit ones.
#pragma once

#include <cstring>

#include "convolution/ahead.cuh"
#include "convolution/hopper/integer_tile.cuh"
#include "convolution/hopper/loaders.cuh"
#include "convolution/hopper/products.cuh"
#include "convolution/hopper/staging.cuh"

namespace saker::kernels::convolution {

inline constexpr int kMostThreads = 3 * kWarpgroupThreads;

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

template <class Sum, int kCount>
__device__ __forceinline__ void exchangePartials(const GemmArguments& arguments, const Block& block,
                                                 const Ownership& ownership, int warp,
                                                 Sum (&sums)[kCount]) {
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
    for (int i = 0; i < kCount / 4; ++i) {
      uint4 four;
      memcpy(&four, sums + 4 * i, sizeof(four));
      sendWords(to + i * kLineBytes, four, arrived);
    }
    return;
  }
  if (lane == 0) full.arriveExpecting(senders * kPartialBytes);
  full.wait(0);
  const auto* partial = reinterpret_cast<const Vector<Sum, 4>*>(block.memory + offset);
#pragma unroll 1
  for (int sender = 0; sender < senders; ++sender) {
#pragma unroll
    for (int i = 0; i < kCount; i += 4, partial += kWarpSize) {
      const Vector<Sum, 4> four = *partial;
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[i + j] += four.words[j];
    }
  }
}

// A multiplying warp's work on its tiles.
template <class Sum, int kBlocks, int kColumns>
class Multiplier {
  static constexpr bool kIntegers = std::is_integral_v<Sum>;
  static constexpr int kElementBytes = kIntegers ? 1 : 2;
  static constexpr bool kSplits = WarpgroupTile{kBlocks * kBlockRows, kColumns}.splits();
  static constexpr bool kIsQuick = WarpgroupTile{kBlocks * kBlockRows, kColumns}.isQuick();
  static constexpr bool kStages =
      WarpgroupTile{kBlocks * kBlockRows, kColumns}.stages(kElementBytes);
  static constexpr bool kHasSpareRegisters = kBlocks * kColumns <= 128;
  using Tile = Fragment<kBlocks, kColumns>;
  using Sums = Sum[kBlocks][kColumns / 2];

 public:
  __device__ __forceinline__ Multiplier(const GemmArguments& arguments, const Block& block,
                                        const TensorMaps& maps, int warp)
      : arguments_(arguments),
        results_(arguments.results),
        block_(block),
        warp_(warp),
        warpgroup_(warp / kWarpgroupWarps),
        alternates_(arguments.teamwork == Teamwork::Alternating),
        rowOffset_(alternates_ ? 0 : warpgroup_ * kBlocks * kBlockRows),
        ownership_(arguments, warp),
        owns_(!kSplits || ownership_.owner == block.rank),
        unrolled_(owns_ && arguments.storesDirectly),
        staged_(kStages && arguments.stagesResults),
        staging_(arguments, block, maps, warp),
        scales_(arguments, block, warpgroup_) {}

  // A small layer runs its epilogue once, and would wait for each of its instructions and arguments
  // to be fetched. So it first goes through a dry run, with no products and no rows, while the
  // earlier kernel finishes.
  __device__ __forceinline__ void run() {
    const int turnStride = alternates_ ? 2 : 1;
    for (int done = kHasSpareRegisters && arguments_.warmsUp && unrolled_ ? -1 : 0;; ++done) {
      const int turn = (alternates_ ? warpgroup_ : 0) + max(done, 0) * turnStride;
      const int tile = block_.firstTile + turn * block_.tileStride;
      if (tile >= arguments_.tiles) break;
      const int row = firstRowOf(arguments_, tile) + rowOffset_;
      const int column = firstColumnOf(arguments_, tile, kColumns);
      Tile fragment;
      fragment.place(arguments_, row, column, kIntegers);
      if constexpr (kIntegers) {
        scales_.moveTo(arguments_, column);
      } else {
        fragment.start(results_, unrolled_ && results_.bias != nullptr);
      }
      if (done < 0) fragment.presentRows = 0;
      computeNow(fragment.outputOffsets);
      if (done == 0) waitForEarlierKernels();

      DirectResidual<kBlocks, kColumns> residual;
      if (staged_ && results_.residual.data != nullptr) {
        if (done >= 0) stageResidual(row, column, tile + turnStride * block_.tileStride);
      } else if (unrolled_ && kIntegers) {
        residual.request(arguments_, fragment);
      } else if (unrolled_) {
        // As the sums' first value, the residual arrives while the first pixels do.
        if (results_.addsBefore) fragment.addResidual(results_);
        if (results_.addsAfter) fragment.prefetchResidual(results_);
      }

      if constexpr (kIntegers) {
        Sums sums = {};
        if (done >= 0) multiply(tile, turn, done, sums);
        convert(sums, fragment);
      } else if (done >= 0) {
        multiply(tile, turn, done, fragment.sums);
      }
      if (__builtin_expect(!unrolled_, false)) {
        if (owns_) fragment.finishInLoop(arguments_, !kIntegers);
        continue;
      }
      if (results_.addsBefore && (kIntegers || staged_)) addResidual(fragment, residual, done);
      fragment.activate(results_);
      if (arguments_.rescaling.scalesLate) fragment.transform([&](float x) { return inSteps(x); });
      if (results_.addsAfter) addResidual(fragment, residual, done);
      store(fragment, row, column, done);
    }
    if (staged_) staging_.drain();
  }

 private:
  __device__ __forceinline__ void stageResidual(int row, int column, int nextTile) const {
    staging_.loadResidual(row, column);
    if (nextTile < arguments_.tiles) {
      staging_.prefetchResidual(firstRowOf(arguments_, nextTile) + rowOffset_,
                                firstColumnOf(arguments_, nextTile, kColumns));
    }
    __syncwarp();
  }

  template <ElementType kType>
  __device__ __forceinline__ void multiplyAs(int tile, int turn, int done, Sums& sums) const {
    const int passing =
        alternates_ && tile + block_.tileStride < arguments_.tiles ? warpgroup_ : -1;
    if (kIsQuick && arguments_.weightsStay && (done > 0 || arguments_.weightsComeEarly)) {
      multiplyTile<kType, true>(arguments_, block_, turn, rowOffset_, passing, sums);
    } else {
      multiplyTile<kType, false>(arguments_, block_, turn, rowOffset_, passing, sums);
    }
  }

  // `done` counts the tiles that this warp has had before.
  __device__ __forceinline__ void multiply(int tile, int turn, int done, Sums& sums) const {
    if (done == 0 && arguments_.weightsComeEarly) {
#pragma unroll 1
      for (int step = 0; step < block_.loads * arguments_.stepsPerLoad; ++step) {
        block_.weightsFull(step).wait(0);
      }
    }
    if (alternates_ && turn > 0) waitForTurn(warpgroup_);
    computeNow(sums);  // no ordinary use of the sums may move between the products
    if constexpr (!kIntegers) {
      multiplyAs<ElementType::Float16>(tile, turn, done, sums);
    } else if (arguments_.inputType == ElementType::Int8) {
      multiplyAs<ElementType::Int8>(tile, turn, done, sums);
    } else {
      multiplyAs<ElementType::UInt8>(tile, turn, done, sums);
    }
    computeNow(sums);
    if constexpr (kSplits) {
      if (arguments_.splits.value > 1)
        exchangePartials(arguments_, block_, ownership_, warp_, sums[0]);
    }
  }

  __device__ __forceinline__ float inSteps(float x) const {
    return x * results_.inverseStep + arguments_.rescaling.lateOffset;
  }

  // SiLU waits for the special-function unit. The conversion is done meanwhile, where there are
  // registers for both.
  __device__ __forceinline__ void convert(const Sums& sums, Tile& fragment) const {
    const auto gate = [&](float half) { return inSteps(half * quickTanh(half) + half); };
    const bool gates = arguments_.rescaling.gatesEarly;
    if (kHasSpareRegisters && gates) return scales_.apply(sums, fragment, gate);
    scales_.apply(sums, fragment, [](float x) { return x; });
    if (!kHasSpareRegisters && gates) fragment.transform(gate);
  }

  __device__ __forceinline__ void addResidual(Tile& fragment,
                                              const DirectResidual<kBlocks, kColumns>& direct,
                                              int done) const {
    if (staged_) {
      staging_.readResidual(done, [&](int row, int index, const uint4& bits) {
        if constexpr (kIntegers) {
          fragment.addBytes(arguments_, row, index, bits);
        } else {
          fragment.add(row, index, bits);
        }
      });
    } else if constexpr (kIntegers) {
      direct.addTo(arguments_, fragment);
    } else {
      fragment.addResidual(results_, arguments_.rescaling.residualStep);
    }
  }

  __device__ __forceinline__ void store(Tile& fragment, int row, int column, int done) const {
    if (!staged_) {
      fragment.store(results_);
    } else if constexpr (kIntegers) {
      const typename Tile::Bytes bytes = fragment.rounded(results_);
      staging_.store(row, column, done, [&](int line, int pair) { return bytes.pair(line, pair); });
    } else {
      staging_.store(row, column, done,
                     [&](int line, int pack) { return fragment.halves(line, pack); });
    }
  }

  const GemmArguments& arguments_;
  const Results& results_;
  const Block& block_;
  int warp_;
  int warpgroup_;
  bool alternates_;
  int rowOffset_;
  Ownership ownership_;
  bool owns_;
  bool unrolled_;
  bool staged_;
  Staging<kBlocks, kColumns, kElementBytes> staging_;
  ScaleTable<kColumns> scales_;
};

template <class Sum, int kRows, int kColumns>
__global__ void __launch_bounds__(kMostThreads, WarpgroupTile{kRows, kColumns}.isLight() ? 2 : 1)
    implicitGemm(const __grid_constant__ TensorMaps maps,
                 const __grid_constant__ GemmArguments arguments) {
  constexpr int kElementBytes = std::is_integral_v<Sum> ? 1 : 2;
  extern __shared__ __align__(kStageAlignment) char stages[];
  releaseNextKernel();
  const Block block(arguments, stages);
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
    Multiplier<Sum, kRows / kBlockRows, kColumns>(arguments, block, maps, warp).run();
    return;
  }
  const bool first = warp == arguments.multiplyingWarps;
  if (first && electOne()) loadWeights(arguments, block, kColumns);
  __syncwarp();
  if (gathers) {
    gatherPixels<kElementBytes>(arguments, block);
  } else if (!first && electOne()) {
    if (arguments.stagesResults) prefetchMap(maps.output);
    loadPixels(arguments, block, maps.pixels);
  }
}

template <class Sum>
cudaError_t launchGemm(const Gpu& gpu, const GemmPlan& plan, const TensorMaps& maps,
                       cudaStream_t stream) {
  const GemmArguments& arguments = plan.arguments;
  const LaunchShape shape{dim3(plan.blocks), dim3(plan.threads),
                          static_cast<size_t>(plan.sharedBytes), dim3(arguments.splits.value)};
#define SAKER_LAUNCH(height, width)                                                       \
  if (plan.tile.rows == height && plan.tile.columns == width) {                           \
    return launch(gpu, stream, shape, implicitGemm<Sum, height, width>, maps, arguments); \
  }
  SAKER_WARPGROUP_TILES(SAKER_LAUNCH)
#undef SAKER_LAUNCH
  return cudaErrorInvalidConfiguration;
}

}  // namespace saker::kernels::convolution
