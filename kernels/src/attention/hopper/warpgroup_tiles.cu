// The tiled attention kernel with Hopper's wgmma, which reads each tile once for four warps.
#include "attention/tiled.cuh"
#include "convolution/ahead.cuh"
#include "convolution/hopper/async.cuh"
#include "convolution/hopper/wgmma.cuh"

namespace saker::kernels::attention {
namespace {

using namespace convolution;

template <int kWidth>
struct WarpgroupProducts {
  using Rows = Tile<kWidth>;

  __device__ __forceinline__ static void publishTiles() { fenceAsyncProxy(); }

  __device__ __forceinline__ static void score(const HeldRows<kWidth>& queries, uint32_t keys,
                                               int /*width*/, float (&scores)[kScores]) {
    beginProducts();
    multiplyAddHeld<false, false>(scores, queries[0], describe(keys, 0));
#pragma unroll
    for (int step = 1; step < kWidth / 16; ++step) {
      multiplyAddHeld(scores, queries[step],
                      describe(keys, step / 4 * Rows::kPanelBytes + step % 4 * 32));
    }
    finish(scores);
  }

  __device__ __forceinline__ static void mix(HeldRows<kTileRows>& weights, uint32_t values,
                                             int /*width*/, float (&sums)[kWidth / 2]) {
    computeNow(sums);  // no ordinary use of these may move between the products
    computeNow(weights);
    beginProducts();
#pragma unroll
    for (int i = 0; i < kWidth / 16; ++i) {
      const int panel = i / 4;
      multiplyAddHeld<true>(
          *reinterpret_cast<float(*)[32]>(sums + 32 * panel), weights[i % 4],
          describe(values, panel * Rows::kPanelBytes + i % 4 * 16 * Rows::kRowBytes));
    }
    finish(sums);
  }

 private:
  __device__ __forceinline__ static uint64_t describe(uint32_t tile, int offset) {
    return descriptor(descriptorAddress(tile) + (offset >> kDescriptorShift),
                      descriptorLayout(Rows::kRowBytes));
  }

  template <int kCount>
  __device__ __forceinline__ static void finish(float (&sums)[kCount]) {
    commitProducts();
    waitForProducts<0>();
    computeNow(sums);
  }
};

}  // namespace

std::optional<AttentionVariant> warpgroupTileVariant(const Gpu& gpu,
                                                     const AttentionOperands& operands,
                                                     Teams teams) {
  return widthOf(operands) <= 64
             ? tiledVariant<WarpgroupProducts, 64>(gpu, operands, teams, "wgmma")
             : tiledVariant<WarpgroupProducts, 128>(gpu, operands, teams, "wgmma");
}

}  // namespace saker::kernels::attention
