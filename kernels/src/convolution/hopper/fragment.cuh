// One thread's share of a GEMM tile, from the bias to the store. The order of the packed weights
// gives it packs of eight neighbouring channels, so results go from registers straight to memory.
#pragma once

#include "convolution/hopper/block.cuh"
#include "convolution/results.cuh"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution {

// Whether the unrolled epilogue applies. The rest goes pack by pack through a loop.
inline bool canStoreDirectly(const Results& results) {
  const auto inHalfPacks = [](const Placed& placed) {
    return placed.inPacks && placed.type == ElementType::Float16;
  };
  const Activation activation = results.activation;
  return inHalfPacks(results.output) &&
         (results.residual.data == nullptr || inHalfPacks(results.residual)) &&
         reinterpret_cast<uintptr_t>(results.bias) % 16 == 0 &&
         (activation == Activation::None || activation == Activation::Relu ||
          activation == Activation::Clip || activation == Activation::LeakyRelu ||
          activation == Activation::Silu);
}

// With one special-function instruction where the quotient needs two.
__device__ __forceinline__ float quickSilu(float x) {
  const float half = 0.5F * x;
  float tangent;
  asm("tanh.approx.f32 %0, %1;" : "=f"(tangent) : "f"(half));
  return half * tangent + half;
}

template <int kBlocks, int kColumns>
struct Fragment {
  static constexpr int kRows = 2 * kBlocks;
  static constexpr int kPacks = kColumns / kColumnGroup;
  static constexpr int kBlockSums = kColumns / 2;

  float sums[kBlocks][kBlockSums];
  int firstRow;
  int firstChannel;
  int spreadPixel;
  int outputOffsets[kRows];
  int residualOffsets[kRows];
  uint32_t presentRows;  // a bit for each row that is a pixel of the output

  __device__ __forceinline__ float& at(int row, int pack, int element) {
    return sums[row / 2][16 * pack + 4 * (element / 2) + 2 * (row % 2) + element % 2];
  }

  __device__ __forceinline__ bool locate(const GemmArguments& arguments, int row,
                                         Pixel& pixel) const {
    pixel = arguments.walk.locate(firstRow + row / 2 * kBlockRows + row % 2 * 8);
    const bool present = pixel.image < arguments.batch &&
                         pixel.at[kHeight] < arguments.axes[kHeight].output &&
                         pixel.at[kWidth] < arguments.axes[kWidth].output;
    if (arguments.spreads) {
      const Pixel within = arguments.spread.locate(spreadPixel);
#pragma unroll
      for (int axis = 0; axis < kAxes; ++axis) {
        pixel.at[axis] = pixel.at[axis] * arguments.spread.sizes[axis].value + within.at[axis];
      }
    }
    return present;
  }

  __device__ __forceinline__ bool hasPack(const Results& results, int pack) const {
    return firstChannel + pack * kColumnGroup < results.channels;
  }

  __device__ __forceinline__ bool has(const Results& results, int row, int pack) const {
    return (presentRows >> row & 1) != 0 && hasPack(results, pack);
  }

  // `row` and `column` are the first of the warpgroup's tile.
  __device__ __forceinline__ void place(const GemmArguments& arguments, int row, int column) {
    const int lane = threadIdx.x % kWarpSize;
    firstRow = row + threadIdx.x / kWarpSize % kWarpgroupWarps * 16 + lane / 4;
    spreadPixel = arguments.pixelChannels.divide(column);
    firstChannel = column - spreadPixel * arguments.pixelChannels.value + lane % 4 * kPackSize;
    presentRows = 0;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      Pixel pixel;
      presentRows |= (locate(arguments, i, pixel) ? 1 : 0) << i;
      outputOffsets[i] = arguments.results.output.strides.offsetOf(pixel) + firstChannel;
      residualOffsets[i] = arguments.results.residual.strides.offsetOf(pixel) + firstChannel;
    }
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

  __device__ __forceinline__ void addResidual(const Results& results) {
#pragma unroll
    for (int i = 0; i < kRows * kPacks; ++i) {
      const int row = i / kPacks;
      const int pack = i % kPacks;
      const auto* from = reinterpret_cast<const uint4*>(residualAt(results, row, pack));
      float values[kPackSize];
      unpackHalves(has(results, row, pack) ? __ldcg(from) : uint4{}, values);
#pragma unroll
      for (int element = 0; element < kPackSize; ++element)
        at(row, pack, element) += values[element];
    }
  }

  __device__ __forceinline__ void activate(const Results& results) {
    if (results.activation == Activation::Silu) {
#pragma unroll
      for (int i = 0; i < kBlocks * kBlockSums; ++i) {
        float& sum = sums[i / kBlockSums][i % kBlockSums];
        sum = quickSilu(sum);
      }
    } else if (results.activation == Activation::Relu) {
      activateAll<Activation::Relu>(results);
    } else if (results.activation == Activation::Clip) {
      activateAll<Activation::Clip>(results);
    } else if (results.activation == Activation::LeakyRelu) {
      activateAll<Activation::LeakyRelu>(results);
    }
  }

  template <Activation kActivation>
  __device__ __forceinline__ void activateAll(const Results& results) {
#pragma unroll
    for (auto& block : sums) activateAs<kActivation>(results, block);
  }

  __device__ __forceinline__ void store(const Results& results) {
#pragma unroll
    for (int i = 0; i < kRows * kPacks; ++i) {
      const int row = i / kPacks;
      const int pack = i % kPacks;
      float values[kPackSize];
#pragma unroll
      for (int element = 0; element < kPackSize; ++element)
        values[element] = at(row, pack, element);
      if (has(results, row, pack)) {
        storePack(static_cast<__half*>(results.output.data) + outputOffsets[row],
                  ElementType::Float16, pack * kColumnGroup, values);
      }
    }
  }

  // The whole epilogue, bias included, for any activation, types and strides.
  __device__ __forceinline__ void finishInLoop(const GemmArguments& arguments) {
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
      if (!locate(arguments, i / kPacks, pixel) || !hasPack(results, i % kPacks)) continue;
      const int channel = firstChannel + i % kPacks * kColumnGroup;
      float values[kPackSize];
      loadBias(results, channel, values);
#pragma unroll
      for (int element = 0; element < kPackSize; ++element) values[element] += packs[i][element];
      finish(results, Destination(results, pixel, channel), values);
    }
  }
};

}  // namespace saker::kernels::convolution
