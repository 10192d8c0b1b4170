// Operand formats: how a warp reads its rows and columns from a stage, and multiplies them.
#pragma once

#include "convolution/ampere/stages.cuh"
#include "mma.cuh"

namespace saker::kernels::convolution::ampere {

template <int kRowBlocks, int kColumnBlocks>
struct Slice {
  uint4 rows[kRowBlocks];
  uint4 columns[kColumnBlocks / 2];

  // In an order in which each product shares an operand with the one before.
  template <class Sum, class Instruction>
  __device__ __forceinline__ void multiply(Sum (&sums)[kRowBlocks][kColumnBlocks][4],
                                           Instruction instruction) const {
#pragma unroll
    for (int i = 0; i < kRowBlocks * kColumnBlocks; ++i) {
      const int column = i / kRowBlocks;
      const int row = column % 2 == 0 ? i % kRowBlocks : kRowBlocks - 1 - i % kRowBlocks;
      instruction(sums[row][column], uint2{rows[row].x, rows[row].z},
                  uint2{rows[row].y, rows[row].w}, halfOf(columns[column / 2], column % 2));
    }
  }
};

// For formats whose instructions take 32 bytes of each operand, as they lie in memory.
template <class Tile>
class SliceReader {
 public:
  static constexpr int kSlicesPerTap = Tile::kStepBytes / kSliceBytes;
  static constexpr int kSlices = Tile::kTaps * kSlicesPerTap;
  using Operands = Slice<Tile::kRowBlocks, Tile::kColumnBlocks>;

  __device__ __forceinline__ SliceReader(const GemmArguments& arguments, const Tile& tile)
      : columns_(placeOfColumns<Tile::kStepBytes>(Tile::warpColumn())) {
    const Divisor& width = arguments.walk.sizes[kWidth];
#pragma unroll
    for (int block = 0; block < kPlacedBlocks; ++block) {
      const int first = Tile::warpRow() + block * kBlockRows;
      const int row = first + threadIdx.x % kBlockRows;
      uint32_t pixel = tile.firstRow + row;
      const uint32_t x = width.split(pixel);
#pragma unroll
      for (int tap = 0; tap < Tile::kTaps; ++tap) {
        const uint32_t place = placeOfRows<Tile::kStepBytes>(first + tap);
        const bool inside = Tile::kTaps == 1 ||
                            (row < Tile::kUsefulRows && x + tap - Tile::kTaps / 2 < width.value);
        // The zeros are read from the banks that the pixel would have taken.
        rows_[tap][block] = inside ? place : Tile::kRows * Tile::kStepBytes + place % kLineBytes;
      }
    }
  }

  __device__ __forceinline__ void read(uint32_t stage, int slice, Operands& operands) const {
    constexpr int kBlockBytes = kBlockRows * Tile::kStepBytes;
    const int tap = slice / kSlicesPerTap;
    const uint32_t within = slice % kSlicesPerTap * kSliceBytes;
#pragma unroll
    for (int i = 0; i < Tile::kRowBlocks; ++i) {
      operands.rows[i] = loadMatrices(stage + (rows_[tap][i % kPlacedBlocks] ^ within) +
                                      i / kPlacedBlocks * kBlockBytes);
    }
    const uint32_t weights = stage + Tile::kWeightsOffset + tap * Tile::kColumns * Tile::kStepBytes;
#pragma unroll
    for (int i = 0; i < Tile::kColumnBlocks / 2; ++i)
      operands.columns[i] = loadMatrices(weights + (columns_ ^ within) + i * kBlockBytes);
  }

 private:
  static constexpr int kPlacedBlocks = Tile::kTaps > 1 ? Tile::kRowBlocks : 1;

  uint32_t columns_;
  uint32_t rows_[Tile::kTaps][kPlacedBlocks];
};

// A format has a Reader, which takes a stage into registers in an even number of slices, and calls
// `loop` with the function that adds a slice's products to the sums.
template <class Instruction>
struct PlainFormat {
  using Sum = float;
  template <class Tile>
  using Reader = SliceReader<Tile>;

  template <class Loop>
  __device__ __forceinline__ static void run(const GemmArguments& /*arguments*/, Loop loop) {
    loop([](auto& sums, const auto& slice, int /*index*/) { slice.multiply(sums, Instruction()); });
  }
};

struct HalfInstruction {
  __device__ __forceinline__ void operator()(float (&sums)[4], uint2 upper, uint2 lower,
                                             uint2 column) const {
    multiplyAdd(sums, upper, lower, column);
  }
};

using HalfFormat = PlainFormat<HalfInstruction>;

struct ByteFormat {
  using Sum = int32_t;
  template <class Tile>
  using Reader = SliceReader<Tile>;

  template <class Loop>
  __device__ __forceinline__ static void run(const GemmArguments& arguments, Loop loop) {
    if (arguments.inputType == ElementType::Int8) {
      loop([](auto& sums, const auto& slice, int /*index*/) {
        slice.multiply(sums, [](auto&&... operands) { multiplyAddBytes<true>(operands...); });
      });
    } else {
      loop([](auto& sums, const auto& slice, int /*index*/) {
        slice.multiply(sums, [](auto&&... operands) { multiplyAddBytes<false>(operands...); });
      });
    }
  }
};

}  // namespace saker::kernels::convolution::ampere
