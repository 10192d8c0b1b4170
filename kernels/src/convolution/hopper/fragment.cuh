// One thread's share of a GEMM tile, from the bias to the store. The order of the packed weights
// gives it packs of eight neighbouring channels, so results go from registers straight to memory.
#pragma once

#include "convolution/hopper/fragment_rows.cuh"
#include "convolution/quick_finish.cuh"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution {

// How far a thread's pack lies from its first one, in channels.
__device__ __forceinline__ int packOffset(int threadChannels, int pack) {
  return pack / 2 * 2 * kColumnGroup +
         pack % 2 * (threadChannels == kPackSize ? kColumnGroup : kPackSize);
}

template <OperandFormat kFormat, int kBlocks, int kColumns>
struct Fragment : FragmentRows<kBlocks> {
  using Rows = FragmentRows<kBlocks>;
  using Rows::firstChannel;
  using Rows::kRows;
  using Rows::outputOffsets;
  using Rows::residualOffsets;
  static constexpr int kPacks = kColumns / kColumnGroup;
  static constexpr int kPairs = (kPacks + 1) / 2;  // of packs, whose bytes fill a vector
  static constexpr int kBlockSums = kColumns / 2;
  static constexpr ElementType kHalves =
      kFormat == OperandFormat::BFloat ? ElementType::BFloat16 : ElementType::Float16;

  float sums[kBlocks][kBlockSums];
  int threadChannels;

  __device__ __forceinline__ static int indexOf(int row, int pack, int element) {
    return 16 * pack + 4 * (element / 2) + 2 * (row % 2) + element % 2;
  }

  __device__ __forceinline__ float& at(int row, int pack, int element) {
    return sums[row / 2][indexOf(row, pack, element)];
  }

  // Whether the packs of a pair are neighbours.
  __device__ __forceinline__ bool isWide() const { return threadChannels != kPackSize; }

  __device__ __forceinline__ void add(int row, int pack, const uint4& halves, float step = 1) {
    float values[kPackSize];
    unpackAs(kHalves, halves, values);
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) at(row, pack, i) += values[i] * step;
  }

  // The bytes come lifted, for which the rescaling makes up.
  __device__ __forceinline__ void addBytes(const GemmArguments& arguments, int row, int pair,
                                           const uint4& bytes) {
    const uint32_t signs = signBitsOf(arguments.results.residual.type);
    const uint32_t words[] = {bytes.x ^ signs, bytes.y ^ signs, bytes.z ^ signs, bytes.w ^ signs};
#pragma unroll
    for (int i = 0; i < (kPacks > 1 ? 2 : 1) * kPackSize; ++i) {
      at(row, 2 * pair + i / kPackSize, i % kPackSize) +=
          liftedByte(words[i / 4], i % 4) * arguments.rescaling.residualStep;
    }
  }

  struct Bytes {
    uint2 packs[kRows][kPacks];

    __device__ __forceinline__ uint4 pair(int row, int index) const {
      const uint2 low = packs[row][2 * index];
      const uint2 high = packs[row][(2 * index + 1) % kPacks];
      return {low.x, low.y, high.x, high.y};
    }
  };

  template <ElementType kType>
  __device__ __forceinline__ Bytes roundedAs() {
    Bytes bytes;
#pragma unroll
    for (int i = 0; i < kRows * kPacks; ++i) {
      const int row = i / kPacks;
      const int pack = i % kPacks;
      const auto word = [&](int first) {
        return roundToEightBits(kType, at(row, pack, first), at(row, pack, first + 1),
                                at(row, pack, first + 2), at(row, pack, first + 3));
      };
      bytes.packs[row][pack] = {word(0), word(4)};
    }
    return bytes;
  }

  __device__ __forceinline__ Bytes rounded(const Results& results) {
    if constexpr (kFormat == OperandFormat::Float8) {
      return roundedAs<ElementType::Float8>();
    } else {
      return results.output.type == ElementType::Int8 ? roundedAs<ElementType::Int8>()
                                                      : roundedAs<ElementType::UInt8>();
    }
  }

  __device__ __forceinline__ uint4 halves(int row, int pack) {
    const auto pair = [&](int i) {
      return packAs(kHalves, at(row, pack, 2 * i), at(row, pack, 2 * i + 1));
    };
    return {pair(0), pair(1), pair(2), pair(3)};
  }

  __device__ __forceinline__ bool hasPack(const Results& results, int pack) const {
    return firstChannel + packOffset(threadChannels, pack) < results.channels;
  }

  __device__ __forceinline__ bool has(const Results& results, int row, int pack) const {
    return Rows::hasRow(row) && hasPack(results, pack);
  }

  // `row` and `column` are the first of the warpgroup's tile.
  __device__ __forceinline__ void place(const GemmArguments& arguments, int row, int column,
                                        bool mayBeWide) {
    threadChannels = mayBeWide && kPacks > 1 ? arguments.threadChannels : kPackSize;
    Rows::placeRows(arguments, row, column, threadChannels);
  }

  __device__ __forceinline__ void start(const Results& results, bool withBias) {
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      float bias[kPackSize] = {};
      if (withBias && hasPack(results, pack)) {
        loadPack(results.bias + firstChannel, ElementType::Float32, pack * kColumnGroup, bias);
      }
#pragma unroll
      for (int i = 0; i < kRows * kPackSize; ++i) {
        at(i / kPackSize, pack, i % kPackSize) = bias[i % kPackSize];
      }
    }
  }

  __device__ __forceinline__ void prefetchBias(const Results& results) const {
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      if (!hasPack(results, pack)) continue;
      asm volatile(
          "prefetch.global.L1 [%0];" ::"l"(results.bias + firstChannel + pack * kColumnGroup));
    }
  }

  __device__ __forceinline__ void addBias(const Results& results) {
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      float bias[kPackSize] = {};
      if (hasPack(results, pack))
        loadPack(results.bias + firstChannel, ElementType::Float32, pack * kColumnGroup, bias);
#pragma unroll
      for (int i = 0; i < kRows * kPackSize; ++i)
        at(i / kPackSize, pack, i % kPackSize) += bias[i % kPackSize];
    }
  }

  __device__ __forceinline__ const __half* residualAt(const Results& results, int row,
                                                      int pack) const {
    return static_cast<const __half*>(results.residual.data) + residualOffsets[row] +
           pack * kColumnGroup;
  }

  __device__ __forceinline__ void prefetchResidual(const Results& results) const {
#pragma unroll
    for (int i = 0; i < kRows * kPacks; ++i) {
      if (!has(results, i / kPacks, i % kPacks)) continue;
      asm volatile("prefetch.global.L2 [%0];" ::"l"(residualAt(results, i / kPacks, i % kPacks)));
    }
  }

  __device__ __forceinline__ void addResidual(const Results& results, float step = 1) {
#pragma unroll
    for (int i = 0; i < kRows * kPacks; ++i) {
      const int row = i / kPacks;
      const int pack = i % kPacks;
      const auto* from = reinterpret_cast<const uint4*>(residualAt(results, row, pack));
      add(row, pack, has(results, row, pack) ? loadWithLine(from) : uint4{}, step);
    }
  }

  __device__ __forceinline__ void activate(const Results& results) {
    withQuickActivation<kHalves>(results, [&](auto function) { transform(function); });
  }

  template <class Function>
  __device__ __forceinline__ void transform(Function function) {
#pragma unroll
    for (int i = 0; i < kBlocks * kBlockSums; ++i) {
      float& sum = sums[i / kBlockSums][i % kBlockSums];
      sum = function(sum);
    }
  }

  __device__ __forceinline__ void store(const Results& results, const Bytes& bytes) const {
    const auto storeAt = [&](int row, int pack, auto bits) {
      char* to = static_cast<char*>(results.output.data) + outputOffsets[row] + pack * kColumnGroup;
      if (has(results, row, pack)) *reinterpret_cast<decltype(bits)*>(to) = bits;
    };
    if (isWide()) {
#pragma unroll
      for (int i = 0; i < kRows * kPairs; ++i) {
        storeAt(i / kPairs, i % kPairs * 2, bytes.pair(i / kPairs, i % kPairs));
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kRows * kPacks; ++i)
      storeAt(i / kPacks, i % kPacks, bytes.packs[i / kPacks][i % kPacks]);
  }

  __device__ __forceinline__ void store(const Results& results) {
    if (kFormat != OperandFormat::BFloat && holdsBytes(results.output.type))
      return store(results, rounded(results));
#pragma unroll
    for (int i = 0; i < kRows * kPacks; ++i) {
      const int row = i / kPacks;
      const int pack = i % kPacks;
      __half* to =
          static_cast<__half*>(results.output.data) + outputOffsets[row] + pack * kColumnGroup;
      const uint4 bits = halves(row, pack);
      if (has(results, row, pack)) *reinterpret_cast<uint4*>(to) = bits;
    }
  }

  // The whole epilogue, for any activation, types and strides.
  __device__ __forceinline__ void finishInLoop(const GemmArguments& arguments, bool withBias) {
    const Results& results = arguments.results;
    alignas(16) float packs[kRows * kPacks][kPackSize];  // in local memory
#pragma unroll
    for (int i = 0; i < kRows * kPacks * kPackSize; ++i) {
      packs[i / kPackSize][i % kPackSize] =
          at(i / kPackSize / kPacks, i / kPackSize % kPacks, i % kPackSize);
    }
#pragma unroll 1
    for (int i = 0; i < kRows * kPacks; ++i) {
      Pixel pixel;
      if (!Rows::locate(arguments, i / kPacks, pixel) || !hasPack(results, i % kPacks)) continue;
      const int channel = firstChannel + packOffset(threadChannels, i % kPacks);
      float values[kPackSize] = {};
      if (withBias) loadBias(results, channel, values);
#pragma unroll
      for (int element = 0; element < kPackSize; ++element) values[element] += packs[i][element];
      finish(results, Destination(results, pixel, channel), values);
    }
  }
};

}  // namespace saker::kernels::convolution
