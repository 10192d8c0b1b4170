// A warp's products of float32 on tensor cores, from sm_80 on: 16 rows by 8 columns, over 32 terms.
//
// Lane 4g + t gives eight terms of rows g (upper) and g + 8 (lower), and the same eight of column
// g. It gets the sums of those rows in columns 2t and 2t + 1.
#pragma once

#include "formats.cuh"
#include "mma.cuh"

namespace saker::kernels {

inline constexpr int kLaneTerms = kSplitTerms / 4;

// A lane's terms of one row or column, as tensor cores take them.
template <OperandFormat kFormat>
struct LaneTerms {
  static constexpr int kVectors = kLaneTerms * weightBytesOf(kFormat) / sizeof(uint4);
  uint32_t words[kVectors][4];

  __device__ __forceinline__ static LaneTerms of(const float (&values)[kLaneTerms]) {
    LaneTerms terms{};
#if __CUDA_ARCH__ >= 800
#pragma unroll
    for (int i = 0; i < kLaneTerms; i += 2) {
      if constexpr (kFormat == OperandFormat::Split) {
        uint32_t parts[kSplitParts];
        splitPair(values[i], values[i + 1], parts);
#pragma unroll
        for (int part = 0; part < kSplitParts; ++part) terms.words[part][i / 2] = parts[part];
      } else {
        terms.words[i / 4][i % 4] = roundToTf32(values[i]);
        terms.words[i / 4][i % 4 + 1] = roundToTf32(values[i + 1]);
      }
    }
#endif
    return terms;
  }
};

// One instruction, on two words of each operand.
template <OperandFormat kFormat>
__device__ __forceinline__ void multiplyAddWords(float (&sums)[4], const uint32_t* upper,
                                                 const uint32_t* lower, const uint32_t* column) {
#if __CUDA_ARCH__ >= 800
  const uint2 above{upper[0], upper[1]};
  const uint2 below{lower[0], lower[1]};
  const uint2 weights{column[0], column[1]};
  if constexpr (kFormat == OperandFormat::Split) {
    multiplyAdd<ElementType::BFloat16>(sums, above, below, weights);
  } else {
    SAKER_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f", sums, above, below, weights);
  }
#else
  __trap();
#endif
}

// For several blocks of columns, whose instructions overlap. The sums start from zero, for the
// caller to add up; see formats.cuh.
template <OperandFormat kFormat, int kBlocks>
__device__ __forceinline__ void multiplyTerms(float (&sums)[kBlocks][4],
                                              const LaneTerms<kFormat> (&rows)[2],
                                              const LaneTerms<kFormat> (&columns)[kBlocks]) {
  constexpr bool kIsSplit = kFormat == OperandFormat::Split;
#pragma unroll
  for (int i = 0; i < kBlocks * 4; ++i) sums[i / 4][i % 4] = 0;
#pragma unroll
  for (int i = 0; i < 2 * (kIsSplit ? kSplitProducts : LaneTerms<kFormat>::kVectors); ++i) {
    const PartPair pair = kIsSplit ? splitProduct(i / 2) : PartPair{i / 2, i / 2};
    const int word = i % 2 * 2;
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      multiplyAddWords<kFormat>(sums[block], rows[0].words[pair.row] + word,
                                rows[1].words[pair.row] + word,
                                columns[block].words[pair.column] + word);
    }
  }
}

}  // namespace saker::kernels
