// The main loop for split float32. A warpgroup reads its rows from the stage, splits them in
// registers, and multiplies them by the parts of the weights. Tensor cores work for another
// warpgroup while it splits and adds.
#pragma once

#include "convolution/ahead.cuh"
#include "convolution/hopper/products.cuh"
#include "convolution/weights.hpp"
#include "formats.cuh"

namespace saker::kernels::convolution {

// A thread's share of a step: eight channels of two rows. See swizzledWeights.
class SplitRows {
 public:
  static constexpr int kRowBytes = kSplitTerms * sizeof(float);
  static constexpr int kHalves = 2;  // of the step, which an instruction takes at once
  using Parts = uint32_t[kSplitParts][kHalves][4];

  // `row` is the address of the thread's upper row.
  __device__ __forceinline__ void read(uint32_t row) {
    const uint32_t first = row + (threadIdx.x % 4 * 2 * kVectorBytes ^ (row >> 3 & 0x70));
#pragma unroll
    for (int i = 0; i < 2 * kHalves; ++i) {
      float4& quad = quads_[i / 2][i % 2];
      asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(quad.x), "=f"(quad.y), "=f"(quad.z), "=f"(quad.w)
                   : "r"((first ^ i / 2 * kVectorBytes) + i % 2 * 8 * kRowBytes)
                   : "memory");
    }
  }

  __device__ __forceinline__ void split(Parts& parts) const {
#pragma unroll
    for (int i = 0; i < kHalves * 4; ++i) {
      const float4& quad = quads_[i / 4][i % 2];
      const bool isFirstPair = i % 4 < 2;
      uint32_t words[kSplitParts];
      splitPair(isFirstPair ? quad.x : quad.z, isFirstPair ? quad.y : quad.w, words);
#pragma unroll
      for (int part = 0; part < kSplitParts; ++part) parts[part][i / 4][i % 4] = words[part];
    }
  }

 private:
  float4 quads_[kHalves][2];
};

// Starts the products of one step, with no sums before.
template <int kCount>
__device__ __forceinline__ void multiplyParts(float (&sums)[kCount], SplitRows::Parts& rows,
                                              uint32_t columns) {
  constexpr int kHalfBytes = kSplitRowBytes / SplitRows::kHalves;
  const uint32_t layout = descriptorLayout(kSplitRowBytes, kSplitParts * kSplitPartBytes);
  computeNow(rows);
  beginProducts();
#pragma unroll
  for (int i = 0; i < kSplitProducts * SplitRows::kHalves; ++i) {
    const PartPair pair = splitProduct(i / SplitRows::kHalves);
    const int half = i % SplitRows::kHalves;
    const int along = (pair.column * kSplitPartBytes + half * kHalfBytes) >> kDescriptorShift;
    if (i == 0) {
      multiplyHeldParts<false>(sums, rows[pair.row][half], descriptor(columns + along, layout));
    } else {
      multiplyHeldParts<true>(sums, rows[pair.row][half], descriptor(columns + along, layout));
    }
  }
  commitProducts();
}

// Adds the products of the block's tile number `turn`.
template <int kCount>
__device__ __forceinline__ void multiplySplitTile(const GemmArguments& arguments,
                                                  const Block& block, int turn, int rowOffset,
                                                  float (&sums)[kCount]) {
  constexpr int kWeightStage = 2 * kCount * kSplitParts * kSplitRowBytes >> kDescriptorShift;
  const bool leads = threadIdx.x % kWarpSize == 0;
  const int ownRow = rowOffset + threadIdx.x / kWarpSize % kWarpgroupWarps * kWarpRows +
                     threadIdx.x % kWarpSize / 4;
  const uint32_t firstRow = block.pixels() + ownRow * SplitRows::kRowBytes;
  const uint32_t columns = descriptorAddress(block.address + arguments.weightsOffset);
  RingPosition pixels = RingPosition::after(turn * block.loads, arguments.pixelStages);
  RingPosition weights =
      RingPosition::after(arguments.weightsStay ? 0 : turn * block.loads * arguments.stepsPerLoad,
                          arguments.weightStages);
  const int turnTaker = arguments.takesTurns ? rowOffset / kBlockRows : -1;
  TapCursor<0> cursor{firstRow + pixels.stage * arguments.pixelStageBytes};
  SplitRows rows;
  block.pixelsFull(pixels.stage).wait(pixels.parity);
  rows.read(cursor.rows);
  int step = 0;
  int loadsLeft = block.loads;
#pragma unroll 1
  do {
    SplitRows::Parts parts;
    rows.split(parts);
    const bool endsLoad = ++step == arguments.stepsPerLoad;
    __syncwarp();
    block.pixelsEmpty(pixels.stage).arriveIf(leads && endsLoad);
    block.weightsFull(weights.stage).wait(weights.parity);
    float partials[kCount];
    computeNow(parts);
    waitForTurn(turnTaker);
    multiplyParts(partials, parts, columns + weights.stage * kWeightStage);
    passTurn(turnTaker);

    cursor.advance(arguments);
    if (endsLoad) {
      step = 0;
      pixels.advance(arguments.pixelStages);
      cursor = {firstRow + pixels.stage * arguments.pixelStageBytes};
      if (--loadsLeft > 0) block.pixelsFull(pixels.stage).wait(pixels.parity);
    }
    if (loadsLeft > 0) rows.read(cursor.rows);

    waitForProducts<0>();
    computeNow(partials);
    block.weightsEmpty(weights.stage).arriveIf(leads && !arguments.weightsStay);
    weights.advance(arguments.weightStages);
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] += partials[i];
  } while (loadsLeft > 0);
}

}  // namespace saker::kernels::convolution
