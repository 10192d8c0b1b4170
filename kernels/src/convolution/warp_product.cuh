// One warp's share of an implicit GEMM. Operands go from global memory straight into the registers
// that mma.sync reads, which is the shortest way from one kernel's result to the next one's.
#pragma once

#include <algorithm>

#include "convolution/rewriting.hpp"
#include "convolution/weights.hpp"
#include "mma.cuh"
#include "zero_vector.cuh"

namespace saker::kernels::convolution {

inline constexpr int kLanes = 32;
inline constexpr int kProductRows = 16;  // of one instruction
inline constexpr int kColumnBlocks = kColumnGroup / 8;

// The convolution in a form whose pixels are whole vectors, if it has one.
inline std::optional<Rewriting> inVectors(const Geometry& original) {
  if (!original.suitsTensorCores() || !original.input.areForward()) return std::nullopt;
  return original.readsVectors() ? Rewriting{original} : Rewriting::inGroups(original);
}

inline WeightPacking warpProductWeights(const Rewriting& rewriting) {
  return rewriting.weights(
      fragmentWeights(ProductOrder::tapsInTurn(rewriting.geometry, kFragmentBytes)));
}

struct WarpProduct {
  ConvolutionAxis axes[kAxes];
  Strides strides;  // in vectors
  int steps = 0;
  Divisor columnGroups;
  Divisor piecesPerTap;
  PixelWalk taps;
  bool signedBytes = false;
  bool isPointwise = false;
  const uint4* input = nullptr;
  const uint4* weights = nullptr;

  static WarpProduct of(const Geometry& geometry) {
    WarpProduct product;
    std::copy_n(geometry.axes, kAxes, product.axes);
    const int vectorChannels = kVectorBytes / geometry.inputBytes();
    product.strides.image = geometry.input.image / vectorChannels;
    for (int axis = 0; axis < kAxes; ++axis) {
      product.strides.axes[axis] = geometry.input.axes[axis] / vectorChannels;
      product.taps.sizes[axis] = Divisor(geometry.axes[axis].taps);
    }
    product.steps = divideUp(int64_t{geometry.taps()} * geometry.pixelBytes(), kFragmentBytes);
    product.columnGroups = Divisor(divideUp(geometry.outputChannels, kColumnGroup));
    product.piecesPerTap = Divisor(geometry.inputChannels / vectorChannels);
    product.signedBytes = geometry.inputType == ElementType::Int8;
    product.isPointwise = geometry.isPointwise();
    return product;
  }

  void place(const ConvolutionOperands& operands) {
    input = static_cast<const uint4*>(operands.input);
    weights = static_cast<const uint4*>(operands.weights);
  }
};

// The output pixel that a row of the product stands for.
struct ProductRow {
  Pixel pixel;
  bool exists;
};

// An instruction reads two rows' words from four adjacent registers. Loaded words would be copied
// there for each instruction; computed ones are put there once. The grid must have one layer.
__device__ __forceinline__ uint2 asOperand(const uint2& words) {
  return {words.x ^ blockIdx.z, words.y ^ blockIdx.z};
}

__device__ __forceinline__ uint4 asOperand(const uint4& words) {
  return {words.x ^ blockIdx.z, words.y ^ blockIdx.z, words.z ^ blockIdx.z, words.w ^ blockIdx.z};
}

// Some steps of a sum. All but the pixels is known before the input is. The lane is threadIdx.x.
template <int kRows, int kSteps>
struct Round {
  uint4 weights[kSteps][kColumnBlocks];
  const uint4* sources[kSteps][kRows];
  uint4 pixels[kSteps][kRows];

  template <class RowOf>
  __device__ __forceinline__ void prepare(const WarpProduct& product, int firstStep,
                                          int columnGroup, RowOf rowOf) {
    const uint4* group = product.weights + threadIdx.x +
                         int64_t{columnGroup} * product.steps * kColumnBlocks * kLanes;
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      const int step = firstStep + i;
      const uint4* from = group + step * kColumnBlocks * kLanes;
#pragma unroll
      for (int block = 0; block < kColumnBlocks; ++block) {
        weights[i][block] = step < product.steps ? from[block * kLanes] : uint4{};
      }
    }
    const uint32_t firstPiece = firstStep * 4 + threadIdx.x % 4;
    if (product.isPointwise) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const ProductRow read = rowOf(row);
        const uint4* first = product.input + product.strides.offsetOf(read.pixel) + firstPiece;
#pragma unroll
        for (int i = 0; i < kSteps; ++i) {
          const bool exists = read.exists && firstPiece + 4 * i < product.piecesPerTap.value;
          sources[i][row] = exists ? first + 4 * i : &kZeroVector;
        }
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      uint32_t piece = firstPiece + 4 * i;
      const int vector = product.piecesPerTap.split(piece);
      const Pixel tap = product.taps.locate(piece);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        ProductRow read = rowOf(row);
        bool inside = tap.image == 0 && read.exists;
#pragma unroll
        for (int axis = 0; axis < kAxes; ++axis) {
          const ConvolutionAxis& along = product.axes[axis];
          int& at = read.pixel.at[axis];
          at = at * along.stride + tap.at[axis] * along.dilation - along.pad;
          inside &= static_cast<uint32_t>(at) < along.input;
        }
        const uint4* source = product.input + (product.strides.offsetOf(read.pixel) + vector);
        sources[i][row] = inside ? source : &kZeroVector;
      }
    }
  }

  __device__ __forceinline__ void load() {
#pragma unroll
    for (int i = 0; i < kSteps * kRows; ++i) {
      pixels[i / kRows][i % kRows] = __ldca(sources[i / kRows][i % kRows]);
    }
  }

  template <class Sum>
  __device__ __forceinline__ void multiply(const WarpProduct& product,
                                           Sum (&sums)[kRows / 2][kColumnBlocks][4]) {
    // Or the assembler saves registers by putting loads after products that wait for earlier ones.
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kSteps * kRows; ++i)
      pixels[i / kRows][i % kRows] = asOperand(pixels[i / kRows][i % kRows]);
    const auto multiplyWith = [&](auto instruction) {
#pragma unroll
      for (int half = 0; half < 2 * kSteps; ++half) {
#pragma unroll
        for (int i = 0; i < kRows / 2 * kColumnBlocks; ++i) {
          const int rows = i / kColumnBlocks;
          const int block = i % kColumnBlocks;
          instruction(sums[rows][block], halfOf(pixels[half / 2][2 * rows], half % 2),
                      halfOf(pixels[half / 2][2 * rows + 1], half % 2),
                      halfOf(weights[half / 2][block], half % 2));
        }
      }
    };
    if constexpr (std::is_floating_point_v<Sum>) {
      multiplyWith([](auto&&... operands) { multiplyAdd(operands...); });
    } else if (product.signedBytes) {
      multiplyWith([](auto&&... operands) { multiplyAddBytes<true>(operands...); });
    } else {
      multiplyWith([](auto&&... operands) { multiplyAddBytes<false>(operands...); });
    }
  }
};

}  // namespace saker::kernels::convolution
