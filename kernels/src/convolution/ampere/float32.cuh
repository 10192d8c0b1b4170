// The formats and the epilogue for float32 tensors. See ../../formats.cuh for the arithmetic.
#pragma once

#include "convolution/ampere/formats.cuh"
#include "convolution/float_finish.cuh"
#include "float_mma.cuh"

namespace saker::kernels::convolution::ampere {

struct Tf32Format {
  using Sum = float;
  template <class Tile>
  using Reader = SliceReader<Tile>;

  template <class Loop>
  __device__ __forceinline__ static void run(const GemmArguments& /*arguments*/, Loop loop) {
    loop([](auto& sums, auto& slice, int /*index*/) {
      const auto rounded = [](uint32_t bits) { return roundToTf32(__uint_as_float(bits)); };
#pragma unroll
      for (uint4& words : slice.rows)
        words = {rounded(words.x), rounded(words.y), rounded(words.z), rounded(words.w)};
      slice.multiply(sums, [](float(&four)[4], uint2 upper, uint2 lower, uint2 column) {
        const uint32_t words[] = {upper.x, upper.y, lower.x, lower.y, column.x, column.y};
        multiplyAddWords<OperandFormat::Tf32>(four, words, words + 2, words + 4);
      });
    });
  }
};

// A slice is all the terms of a step for two blocks of columns. The first also brings the rows.
template <class Tile>
class PartReader {
 public:
  static constexpr int kSlices = Tile::kColumnBlocks / 2;
  static_assert(Tile::kStepBytes == kSplitTerms * sizeof(float) && Tile::kTaps == 1);

  struct Operands {
    float rows[Tile::kRowBlocks][2][kLaneTerms];
    LaneTerms<OperandFormat::Split> columns[2];
  };

  __device__ __forceinline__ PartReader(const GemmArguments& /*arguments*/, const Tile& /*tile*/)
      : rows_(placeOf<Tile::kStepBytes>(Tile::warpRow() + threadIdx.x % kLanes / 4,
                                        threadIdx.x % 4 * 2)),
        columns_(Tile::kWeightsOffset + Tile::warpColumn() * kSplitParts * kSplitRowBytes +
                 placeOf<kSplitRowBytes>(threadIdx.x % 8, threadIdx.x % kLanes / 8)) {}

  __device__ __forceinline__ void read(uint32_t stage, int slice, Operands& operands) const {
#pragma unroll
    for (int i = 0; slice == 0 && i < 4 * Tile::kRowBlocks; ++i) {
      float* four = operands.rows[i / 4][i / 2 % 2] + i % 2 * 4;
      const uint32_t from = stage + (rows_ ^ i % 2 * kVectorBytes) + i / 2 * 8 * Tile::kStepBytes;
      asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(four[0]), "=f"(four[1]), "=f"(four[2]), "=f"(four[3])
                   : "r"(from)
                   : "memory");
    }
#pragma unroll
    for (int i = 0; i < 2 * kSplitParts; ++i) {
      const uint4 bits =
          loadMatrices(stage + columns_ + (2 * slice * kSplitParts + i) * kSplitPartBytes);
      uint32_t* words = operands.columns[i / kSplitParts].words[i % kSplitParts];
      words[0] = bits.x, words[1] = bits.y, words[2] = bits.z, words[3] = bits.w;
    }
  }

 private:
  uint32_t rows_;
  uint32_t columns_;
};

struct SplitFormat {
  using Sum = float;
  template <class Tile>
  using Reader = PartReader<Tile>;

  template <class Loop>
  __device__ __forceinline__ static void run(const GemmArguments& /*arguments*/, Loop loop) {
    using Terms = LaneTerms<OperandFormat::Split>;
    constexpr int kMostRowBlocks = 2;
    Terms rows[kMostRowBlocks][2];
    loop([&](auto& sums, const auto& slice, int index) {
      constexpr int kRowBlocks = sizeof(sums) / sizeof(sums[0]);
      static_assert(kRowBlocks <= kMostRowBlocks);
#pragma unroll
      for (int i = 0; index == 0 && i < 2 * kRowBlocks; ++i)
        rows[i / 2][i % 2] = Terms::of(slice.rows[i / 2][i % 2]);
#pragma unroll
      for (int block = 0; block < kRowBlocks; ++block) {
        float partial[2][4];
        multiplyTerms(partial, rows[block], slice.columns);
#pragma unroll
        for (int i = 0; i < 8; ++i) sums[block][2 * index + i / 4][i % 4] += partial[i / 4][i % 4];
      }
    });
  }
};

struct FloatEpilogue {
  static constexpr int kPack = kFloatChannels;
  static constexpr bool kReports = true;
  static constexpr bool kScales = false;

  static bool suits(const Results& results) {
    const auto isFloat = [](const Placed& placed) {
      return placed.inPacks && placed.type == ElementType::Float32;
    };
    return hasFloatForm(results.activation) && isFloat(results.output) &&
           (results.residual.data == nullptr || isFloat(results.residual));
  }

  template <class Apply>
  __device__ __forceinline__ static void withLoad(const Results& results, Apply apply) {
    apply([&](int offset, uint4& bits) {
      bits = *reinterpret_cast<const uint4*>(static_cast<const float*>(results.residual.data) +
                                             offset);
    });
  }

  template <int kPacks>
  __device__ __forceinline__ static void add(const Results& /*results*/,
                                             const uint4 (&added)[kPacks],
                                             float (&values)[kPacks][kPack]) {
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      const uint32_t words[] = {added[pack].x, added[pack].y, added[pack].z, added[pack].w};
#pragma unroll
      for (int i = 0; i < kPack; ++i) values[pack][i] += __uint_as_float(words[i]);
    }
  }

  template <class Apply>
  __device__ __forceinline__ static void withActivation(const Results& results, Apply apply) {
    withFloatActivation(results, apply);
  }

  template <class Apply>
  __device__ __forceinline__ static void withStore(const Results& results, Apply apply) {
    apply([&](int offset, const float(&values)[kPack]) {
      *reinterpret_cast<float4*>(static_cast<float*>(results.output.data) + offset) = {
          values[0], values[1], values[2], values[3]};
    });
  }
};

}  // namespace saker::kernels::convolution::ampere
