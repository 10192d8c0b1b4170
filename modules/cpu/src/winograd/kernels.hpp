// The three loops of Winograd's F(4x4, 3x3), which turns a tile of 6x6 input pixels into 4x4 output
// pixels with 36 multiplications per channel and filter, in place of 144. Pixels are channels-last.
#pragma once

#include <cstdint>

namespace saker::cpu::winograd {

inline constexpr int64_t kOutputSide = 4;
inline constexpr int64_t kInputSide = 6;
inline constexpr int64_t kPoints = kInputSide * kInputSide;
inline constexpr int64_t kTilesAtOnce = 6;  // whose sums fit in the registers
inline constexpr int64_t kLeastChannels = 16;
inline constexpr int64_t kWidestPanel = 32;

// A matrix for each of the 36 points, with a row for each tile.
struct PointMatrices {
  float* values;
  int64_t columns;
  int64_t pitch;  // from one matrix to the next

  PointMatrices fromRow(int64_t row) const { return {values + row * columns, columns, pitch}; }
};

// The loops for one instruction set.
struct Kernels {
  const char* name;
  int64_t panel;  // the filters that are computed together

  // Fills the first row of `data`, a column for each channel, from a tile's 36 pixels.
  void (*transformInput)(const float* const* pixels, const PointMatrices& data);
  // sums = data * weights at each point, for a multiple of kTilesAtOnce rows. The weights are
  // [point, channel, panel].
  void (*multiply)(const PointMatrices& data, const float* weights, int64_t rows,
                   const PointMatrices& sums);
  // From the first row of `sums` to [16 pixels, panel]. Says whether all of those are finite.
  bool (*transformOutput)(const PointMatrices& sums, const float* bias, float* pixels);
};

// Null on a processor that has neither AVX2 with FMA nor AVX-512.
const Kernels* kernelsForThisProcessor();

}  // namespace saker::cpu::winograd
