// What the GEMM does for 8-bit pixels between a tile's sums and the floats that they stand for.
#pragma once

#include "convolution/hopper/fragment.cuh"

namespace saker::kernels::convolution {

// The scales and biases of a warpgroup's columns, in shared memory and in the order of its packs.
template <int kColumns>
class ScaleTable {
 public:
  __device__ __forceinline__ ScaleTable(const GemmArguments& arguments, const Block& block,
                                        int warpgroup)
      : entries_(reinterpret_cast<float*>(block.memory + arguments.scalesOffset) +
                 warpgroup * 2 * kColumns),
        warpgroup_(warpgroup) {}

  // The whole warpgroup calls this before each tile.
  __device__ __forceinline__ void moveTo(const GemmArguments& arguments, int column) {
    if (column == column_) return;
    if (column_ >= 0) meet();
    column_ = column;
    const Results& results = arguments.results;
    const Rescaling& rescaling = arguments.rescaling;
#pragma unroll
    for (int first = 0; first < kColumns; first += kWarpgroupThreads) {
      const int i = first + threadIdx.x % kWarpgroupThreads;
      if (i >= kColumns) continue;
      const int lane = i % kColumnGroup / kPackSize;
      const int filter = filterOf(
          results, column + lane * arguments.threadChannels +
                       packOffset(arguments.threadChannels, i / kColumnGroup) + i % kPackSize);
      const float bias = results.bias != nullptr ? results.bias[filter] : 0.0F;
      entries_[i] = results.scales[filter] * rescaling.earlyFactor;
      entries_[kColumns + i] = bias * rescaling.earlyFactor + rescaling.earlyOffset;
    }
    meet();
  }

  // Gives the fragment `function(sum * scale + bias)`.
  template <class Sum, int kBlocks, class Tile, class Function>
  __device__ __forceinline__ void apply(const Sum (&sums)[kBlocks][kColumns / 2], Tile& fragment,
                                        Function function) const {
    const float* mine = entries_ + threadIdx.x % 4 * kPackSize;
#pragma unroll
    for (int pack = 0; pack < fragment.kPacks; ++pack) {
      float scales[kPackSize];
      float biases[kPackSize];
      loadPack(mine, ElementType::Float32, pack * kColumnGroup, scales);
      loadPack(mine, ElementType::Float32, kColumns + pack * kColumnGroup, biases);
#pragma unroll
      for (int i = 0; i < fragment.kRows * kPackSize; ++i) {
        const int row = i / kPackSize;
        const int element = i % kPackSize;
        const auto sum = static_cast<float>(sums[row / 2][fragment.indexOf(row, pack, element)]);
        fragment.at(row, pack, element) = function(sum * scales[element] + biases[element]);
      }
    }
  }

 private:
  __device__ __forceinline__ void meet() const {
    if (warpgroup_ == 0) asm volatile("bar.sync 3, 128;" ::: "memory");
    if (warpgroup_ == 1) asm volatile("bar.sync 4, 128;" ::: "memory");
    if (warpgroup_ == 2) asm volatile("bar.sync 5, 128;" ::: "memory");
  }

  float* entries_;
  int warpgroup_;
  int column_ = -1;
};

// A residual that comes straight from global memory. A small tile has registers to spare for 8-bit
// elements, and loads them before it multiplies.
template <OperandFormat kFormat, int kBlocks, int kColumns>
class DirectResidual {
  using Tile = Fragment<kFormat, kBlocks, kColumns>;
  static constexpr bool kComesEarly = kBlocks * kColumns <= 128;
  static constexpr int kPieces = Tile::kRows * Tile::kPairs;

 public:
  __device__ __forceinline__ void request(const GemmArguments& arguments, const Tile& fragment) {
    if (!isInBytes(arguments)) {
      if (arguments.results.residual.data != nullptr) fragment.prefetchResidual(arguments.results);
      return;
    }
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      const int row = i / Tile::kPairs;
      const int pair = i % Tile::kPairs;
      if constexpr (kComesEarly) {
        early_[i] = load(arguments, fragment, row, pair);
      } else if (fragment.has(arguments.results, row, 2 * pair)) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(at(arguments, fragment, row, 2 * pair)));
      }
    }
  }

  __device__ __forceinline__ void addTo(const GemmArguments& arguments, Tile& fragment) const {
    if (!isInBytes(arguments)) {
      return fragment.addResidual(arguments.results, arguments.rescaling.residualStep);
    }
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      const int row = i / Tile::kPairs;
      const int pair = i % Tile::kPairs;
      fragment.addBytes(arguments, row, pair,
                        kComesEarly ? early_[i] : load(arguments, fragment, row, pair));
    }
  }

 private:
  __device__ __forceinline__ static bool isInBytes(const GemmArguments& arguments) {
    return kFormat == OperandFormat::Bytes && holdsBytes(arguments.results.residual.type);
  }

  __device__ __forceinline__ static const char* at(const GemmArguments& arguments,
                                                   const Tile& fragment, int row, int pack) {
    return static_cast<const char*>(arguments.results.residual.data) +
           fragment.residualOffsets[row] + packOffset(fragment.threadChannels, pack);
  }

  // With no branch, so that a tile's loads are in flight together.
  __device__ __forceinline__ static uint4 load(const GemmArguments& arguments, const Tile& fragment,
                                               int row, int pair) {
    const auto has = [&](int pack) {
      return pack < Tile::kPacks && fragment.has(arguments.results, row, pack);
    };
    const bool wide = fragment.isWide();
    uint4 bits{};
    asm volatile(
        "{ .reg .pred both, low, high;\n"
        "setp.ne.b32 both, %5, 0; setp.ne.b32 low, %6, 0; setp.ne.b32 high, %7, 0;\n"
        "@both ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];\n"
        "@low ld.global.v2.u32 {%0, %1}, [%4];\n"
        "@high ld.global.v2.u32 {%2, %3}, [%4 + %8]; }"
        : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w)
        : "l"(at(arguments, fragment, row, 2 * pair)), "r"(int{wide && has(2 * pair)}),
          "r"(int{!wide && has(2 * pair)}), "r"(int{!wide && has(2 * pair + 1)}),
          "n"(kColumnGroup));
    return bits;
  }

  uint4 early_[kPieces] = {};
};

}  // namespace saker::kernels::convolution
