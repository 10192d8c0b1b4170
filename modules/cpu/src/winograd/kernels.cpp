// The transforms interpolate at 0, 1, -1, 2, -2 and infinity: see Lavin and Gray, "Fast Algorithms
// for Convolutional Neural Networks".
#include "winograd/kernels.hpp"

#include <algorithm>
#include <cmath>

namespace saker::cpu::winograd {

#ifdef __x86_64__
namespace {

using EightFloats = float __attribute__((vector_size(32)));
using SixteenFloats = float __attribute__((vector_size(64)));

// Each function is inlined into one that names an instruction set, and is compiled for that.
template <class Vector>
struct Loops {
  // At any float's address.
  struct [[gnu::packed, gnu::may_alias]] Stored {
    Vector lanes;
  };
  static constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);
  static constexpr int64_t kPanel = 2 * kLanes;
  static constexpr int64_t kPrefetchDistance = 512;  // floats; the weights come from memory

  [[gnu::always_inline]] static void expand(const Vector* in, Vector* out, int64_t step) {
    const Vector evenFor1 = in[4] - 4 * in[2];
    const Vector oddFor1 = in[3] - 4 * in[1];
    const Vector evenFor2 = in[4] - in[2];
    const Vector oddFor2 = 2 * (in[3] - in[1]);
    out[0] = 4 * in[0] - 5 * in[2] + in[4];
    out[step] = evenFor1 + oddFor1;
    out[2 * step] = evenFor1 - oddFor1;
    out[3 * step] = evenFor2 + oddFor2;
    out[4 * step] = evenFor2 - oddFor2;
    out[5 * step] = 4 * in[1] - 5 * in[3] + in[5];
  }

  [[gnu::always_inline]] static void reduce(const Vector* in, Vector* out, int64_t step) {
    const Vector sum1 = in[1] + in[2];
    const Vector difference1 = in[1] - in[2];
    const Vector sum2 = in[3] + in[4];
    const Vector difference2 = in[3] - in[4];
    out[0] = in[0] + sum1 + sum2;
    out[step] = difference1 + 2 * difference2;
    out[2 * step] = sum1 + 4 * sum2;
    out[3 * step] = difference1 + 8 * difference2 + in[5];
  }

  [[gnu::always_inline]] static void transformInput(const float* const* pixels,
                                                    PointMatrices data) {
    for (int64_t start = 0; start < data.columns; start += kLanes) {
      // The last vector may overlap the one before.
      const int64_t channel = std::min(start, data.columns - kLanes);
      Vector columns[kPoints];
      Vector line[kInputSide];
      for (int64_t y = 0; y < kInputSide; ++y) {
#pragma GCC unroll 6
        for (int64_t x = 0; x < kInputSide; ++x) {
          line[x] = reinterpret_cast<const Stored*>(pixels[y * kInputSide + x] + channel)->lanes;
        }
        expand(line, columns + y, kInputSide);
      }
      for (int64_t x = 0; x < kInputSide; ++x) {
        expand(columns + x * kInputSide, line, 1);
#pragma GCC unroll 6
        for (int64_t y = 0; y < kInputSide; ++y) {
          reinterpret_cast<Stored*>(data.values + (y * kInputSide + x) * data.pitch + channel)
              ->lanes = line[y];
        }
      }
    }
  }

  [[gnu::always_inline]] static void multiplyTiles(const float* data, const float* weights,
                                                   int64_t channels, const float* ahead,
                                                   float* sums) {
    Vector totals[kTilesAtOnce][2] = {};
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto* filters = reinterpret_cast<const Stored*>(weights + channel * kPanel);
      __builtin_prefetch(ahead + channel * kPanel);
#pragma GCC unroll 6
      for (int64_t tile = 0; tile < kTilesAtOnce; ++tile) {
        const float value = data[tile * channels + channel];
        totals[tile][0] += value * filters[0].lanes;
        totals[tile][1] += value * filters[1].lanes;
      }
    }
#pragma GCC unroll 6
    for (int64_t tile = 0; tile < kTilesAtOnce; ++tile) {
      auto* row = reinterpret_cast<Stored*>(sums + tile * kPanel);
      row[0].lanes = totals[tile][0];
      row[1].lanes = totals[tile][1];
    }
  }

  [[gnu::always_inline]] static void multiply(PointMatrices data, const float* weights,
                                              int64_t rows, PointMatrices sums) {
    for (int64_t point = 0; point < kPoints; ++point) {
      for (int64_t row = 0; row < rows; row += kTilesAtOnce) {
        multiplyTiles(data.fromRow(row).values + point * data.pitch, weights, data.columns,
                      weights + kPrefetchDistance, sums.fromRow(row).values + point * sums.pitch);
      }
      weights += data.columns * kPanel;
    }
  }

  [[gnu::always_inline]] static bool transformOutput(PointMatrices sums, const float* bias,
                                                     float* pixels) {
    Vector total = {};  // a NaN or an infinity never leaves a sum
    for (int64_t filter = 0; filter < kPanel; filter += kLanes) {
      Vector columns[kOutputSide * kInputSide];
      Vector line[kInputSide];
      for (int64_t y = 0; y < kInputSide; ++y) {
#pragma GCC unroll 6
        for (int64_t x = 0; x < kInputSide; ++x) {
          line[x] = reinterpret_cast<const Stored*>(sums.values +
                                                    (y * kInputSide + x) * sums.pitch + filter)
                        ->lanes;
        }
        reduce(line, columns + y, kInputSide);
      }
      for (int64_t x = 0; x < kOutputSide; ++x) {
        reduce(columns + x * kInputSide, line, 1);
        total += (line[0] + line[1]) + (line[2] + line[3]);
#pragma GCC unroll 4
        for (int64_t y = 0; y < kOutputSide; ++y) {
          reinterpret_cast<Stored*>(pixels + (y * kOutputSide + x) * kPanel + filter)->lanes =
              line[y] + reinterpret_cast<const Stored*>(bias + filter)->lanes;
        }
      }
    }
    float sum = 0;
#pragma GCC unroll 16
    for (int64_t lane = 0; lane < kLanes; ++lane) sum += total[lane];
    return std::isfinite(sum);
  }
};

#define SAKER_WINOGRAD_KERNELS(Name, instructions, Vector)                                         \
  struct Name {                                                                                    \
    [[gnu::target(instructions)]] static void input(const float* const* pixels,                    \
                                                    const PointMatrices& data) {                   \
      Loops<Vector>::transformInput(pixels, data);                                                 \
    }                                                                                              \
    [[gnu::target(instructions)]] static void multiply(const PointMatrices& data,                  \
                                                       const float* weights, int64_t rows,         \
                                                       const PointMatrices& sums) {                \
      Loops<Vector>::multiply(data, weights, rows, sums);                                          \
    }                                                                                              \
    [[gnu::target(instructions)]] static bool output(const PointMatrices& sums, const float* bias, \
                                                     float* pixels) {                              \
      return Loops<Vector>::transformOutput(sums, bias, pixels);                                   \
    }                                                                                              \
    static constexpr Kernels kKernels{#Name, Loops<Vector>::kPanel, input, multiply, output};      \
  };
SAKER_WINOGRAD_KERNELS(AVX2, "avx2,fma", EightFloats)
SAKER_WINOGRAD_KERNELS(AVX512, "avx512f", SixteenFloats)
#undef SAKER_WINOGRAD_KERNELS

}  // namespace
#endif

const Kernels* kernelsForThisProcessor() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return &AVX512::kKernels;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &AVX2::kKernels;
#endif
  return nullptr;
}

}  // namespace saker::cpu::winograd
