// The main loop of a multiplying warpgroup, for operands that tensor cores read as they lie.
#pragma once

#include "convolution/ahead.cuh"
#include "convolution/hopper/block.cuh"
#include "convolution/hopper/wgmma.cuh"
#include "convolution/moments.cuh"
#include "shared_tiles.cuh"

namespace saker::kernels::convolution {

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

// Starts the products of one step.
template <ElementType kType, int kRowBytes, class Sum, int kBlocks, int kCount>
__device__ __forceinline__ void multiplyStep(Sum (&sums)[kBlocks][kCount], uint32_t rows,
                                             uint32_t columns, int pixelBytes) {
  constexpr int kInstructionBytes = 32;
  const uint32_t blockStride = kBlockRows * pixelBytes >> kDescriptorShift;
  beginProducts();
#pragma unroll
  for (int bytes = 0; bytes < kRowBytes; bytes += kInstructionBytes) {
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      const int along = bytes >> kDescriptorShift;
      multiplyAdd<kType>(sums[i],
                         descriptor(rows + i * blockStride + along, descriptorLayout(pixelBytes)),
                         descriptor(columns + along, descriptorLayout(kRowBytes)));
    }
  }
  commitProducts();
}

// Finds the rows of each step within its load. It counts bytes in units of 2^kShift.
template <int kShift>
struct TapCursor {
  uint32_t rows;
  int across = 0;

  __device__ __forceinline__ void advance(const GemmArguments& arguments) {
    const bool wraps = ++across == arguments.stepsAcross;
    rows += (wraps ? arguments.shiftDown : arguments.shiftAcross) >> kShift;
    if (wraps) across = 0;
  }
};

struct IgnoreRows {
  __device__ __forceinline__ void operator()(uint32_t /*address*/) const {}
};

// Adds the products of the block's tile number `turn`. A stage is handed back one step late, when
// its products are known to be done. Tensor cores queue little work, so with small tiles they idle
// through every instruction between two steps; kHasWeights leaves out most of those.
//
// The loops are do-while because one that might not run at all would make the assembler wait for
// each product in turn.
//
// While a step's products run, `visit` gets the address of its rows.
template <ElementType kType, int kRowBytes, bool kHasWeights, class Sum, int kBlocks, int kCount,
          class Visit = IgnoreRows>
__device__ __forceinline__ void multiplySteps(const GemmArguments& arguments, const Block& block,
                                              int turn, int rowOffset, int passingWarpgroup,
                                              Sum (&sums)[kBlocks][kCount], Visit visit = {}) {
  constexpr int kWeightStage = 2 * kCount * kRowBytes >> kDescriptorShift;
  const int pixelBytes = kRowBytes == 128 ? kRowBytes : arguments.pixelBytes;
  const bool leads = threadIdx.x % kWarpSize == 0;
  const bool returnsWeights = leads && !arguments.weightsStay;
  const uint32_t firstRows = descriptorAddress(block.pixels() + rowOffset * pixelBytes);
  uint32_t columns = descriptorAddress(block.address + arguments.weightsOffset);
  RingPosition pixels = RingPosition::after(turn * block.loads, arguments.pixelStages);
  RingPosition weights =
      RingPosition::after(arguments.weightsStay ? 0 : turn * block.loads * arguments.stepsPerLoad,
                          arguments.weightStages);
  uint32_t lastPixels = 0;
  uint32_t lastWeights = 0;
  int load = 0;
#pragma unroll 1
  do {
    TapCursor<kDescriptorShift> cursor{
        firstRows + (pixels.stage * arguments.pixelStageBytes >> kDescriptorShift)};
    block.pixelsFull(pixels.stage).wait(pixels.parity);
    if (arguments.loader == PixelLoader::Gather) fenceAsyncProxy();
    int step = 0;
#pragma unroll 1
    do {
      const uint32_t rows = cursor.rows;
      cursor.advance(arguments);
      if constexpr (kHasWeights) {
        multiplyStep<kType, kRowBytes>(sums, rows, columns, pixelBytes);
        columns += kWeightStage;
        if (__builtin_expect(step == 0 && load != 0, false)) {
          waitForProducts<1>();
          block.pixelsEmpty(lastPixels).arriveIf(leads);
        }
      } else {
        block.weightsFull(weights.stage).wait(weights.parity);
        multiplyStep<kType, kRowBytes>(sums, rows, columns + weights.stage * kWeightStage,
                                       pixelBytes);
        waitForProducts<1>();
        block.weightsEmpty(lastWeights).arriveIf(returnsWeights && (load | step) != 0);
        block.pixelsEmpty(lastPixels).arriveIf(leads && load != 0 && step == 0);
        lastWeights = weights.stage;
        weights.advance(arguments.weightStages);
      }
      visit(addressOfDescriptor(rows));
    } while (++step < arguments.stepsPerLoad);
    lastPixels = pixels.stage;
    pixels.advance(arguments.pixelStages);
  } while (++load < block.loads);
  passTurn(passingWarpgroup);
  waitForProducts<0>();
  if (!kHasWeights) block.weightsEmpty(lastWeights).arriveIf(returnsWeights);
  block.pixelsEmpty(lastPixels).arriveIf(leads);
}

template <ElementType kType, bool kHasWeights, class Sum, int kBlocks, int kCount>
__device__ __forceinline__ void multiplyTile(const GemmArguments& arguments, const Block& block,
                                             int turn, int rowOffset, int passingWarpgroup,
                                             Sum (&sums)[kBlocks][kCount]) {
  if constexpr (holdsBytes(kType) && WarpgroupTile{kBlocks * kBlockRows, 2 * kCount}.isQuick()) {
    if (arguments.rowBytes == kShortRowBytes) {
      return multiplySteps<kType, kShortRowBytes, kHasWeights>(arguments, block, turn, rowOffset,
                                                               passingWarpgroup, sums);
    }
  }
  if (arguments.rowBytes == 128) {
    multiplySteps<kType, 128, kHasWeights>(arguments, block, turn, rowOffset, passingWarpgroup,
                                           sums);
  } else {
    multiplySteps<kType, 64, kHasWeights>(arguments, block, turn, rowOffset, passingWarpgroup,
                                          sums);
  }
}

// For rows of float16 that are normalised. The sums must start as zeros. New rows get new factors.
template <bool kHasWeights, int kBlocks, int kCount>
__device__ __forceinline__ void multiplyNormalized(const GemmArguments& arguments,
                                                   const Block& block, int turn, int rowOffset,
                                                   int passingWarpgroup, bool hasNewRows,
                                                   float (&factors)[2 * kBlocks],
                                                   float (&sums)[kBlocks][kCount]) {
  constexpr int kRowBytes = 128;
  const int lane = threadIdx.x % kWarpSize;
  // The order within a row does not matter, so odd rows avoid the banks of the even ones.
  const int first = (threadIdx.x / kWarpSize % kWarpgroupWarps * kWarpRows + lane / 4) * kRowBytes +
                    lane % 8 * kVectorBytes;
  // Old factors wait in the registers of the moments.
  Moments moments[2 * kBlocks];
#pragma unroll
  for (int row = 0; row < 2 * kBlocks; ++row) moments[row].sum = hasNewRows ? 0 : factors[row];
  const auto addRows = [&](uint32_t address) {
    if (!hasNewRows) return;
#pragma unroll
    for (int i = 0; i < 4 * kBlocks; ++i) {
      const int row = i / 4 * kBlockRows + i / 2 % 2 * 8;
      moments[i / 2].add(loadShared(address + row * kRowBytes + (first ^ i % 2 * kRowBytes / 2)));
    }
  };
  multiplySteps<ElementType::Float16, kRowBytes, kHasWeights>(arguments, block, turn, rowOffset,
                                                              passingWarpgroup, sums, addRows);
  computeNow(sums);
#pragma unroll
  for (int row = 0; row < 2 * kBlocks; ++row) {
    const float found =
        moments[row].inQuad().inverseDeviation(arguments.norm, arguments.channelShare);
    factors[row] = hasNewRows ? found : moments[row].sum;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i)
      sums[row / 2][i / 2 * 4 + row % 2 * 2 + i % 2] *= factors[row];
  }
}

}  // namespace saker::kernels::convolution
