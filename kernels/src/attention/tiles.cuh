// Tiles of 64 queries, keys or values in shared memory, and a warp's products with them.
//
// A warp has 16 queries. Lane 4g + t holds rows g and g + 8: its sum 4b + 2r + i is that of row
// g + 8r in column 8b + 2t + i.
#pragma once

#include "access.cuh"
#include "attention/families.hpp"
#include "bytes.cuh"
#include "mma.cuh"
#include "shared_tiles.cuh"

namespace saker::kernels::attention {

inline constexpr int kLanes = 32;
inline constexpr int kGroupThreads = 4 * kLanes;
inline constexpr int kScores = kTileRows / 2;  // of a lane
inline constexpr int kTileAlignment = 1024;    // the swizzle's period
inline constexpr float kLog2E = 1.4426950408889634F;

// One head's matrix.
struct Head {
  __half* data;
  int pitch;
  int rows;
  int width;

  __device__ __forceinline__ Head(const TensorView& view, int image, int head)
      : data(static_cast<__half*>(view.data) + image * view.strides[0] + head * view.strides[1]),
        pitch(static_cast<int>(view.strides[2])),
        rows(static_cast<int>(view.sizes[2])),
        width(static_cast<int>(view.sizes[3])) {}
};

// In panels of up to 64 columns, swizzled as wgmma reads them, which also suits ldmatrix.
template <int kWidth>
struct Tile {
  static constexpr int kVectors = kWidth / kPackSize;
  static constexpr int kRowBytes = (kWidth < 64 ? kWidth : 64) * 2;
  static constexpr int kPanelBytes = kTileRows * kRowBytes;
  static constexpr int kBytes = kTileRows * kWidth * 2;

  __device__ __forceinline__ static int offsetOf(int row, int vector) {
    const int swizzle = kRowBytes == 128 ? row % 8 : row / 2 % 4;
    return vector / 8 * kPanelBytes + row * kRowBytes + (vector % 8 ^ swizzle) * 16;
  }

  // Starts to copy the rows from `first` on, with zeros beyond the matrix. The `threads` that call
  // it are whole warpgroups.
  __device__ __forceinline__ static void stage(uint32_t to, const Head& head, int first, int thread,
                                               int threads) {
    const int vector = thread % kVectors;
    const int step = threads / kVectors;
    const int end = vector * kPackSize < head.width ? head.rows - first : 0;
    int row = thread / kVectors;
    const __half* from = head.data + int64_t{first + row} * head.pitch + vector * kPackSize;
    to += offsetOf(row, vector);
#pragma unroll 1
    for (; row < kTileRows; row += step, from += step * head.pitch, to += step * kRowBytes) {
      copyVector(to, from, row < end);
    }
  }
};

// For each 16 products, the registers that tensor cores take as rows.
template <int kProducts>
using HeldRows = uint32_t[kProducts / 16][4];

template <int kWidth>
__device__ __forceinline__ void loadQueries(uint32_t tile, HeldRows<kWidth>& queries) {
  const int lane = threadIdx.x % kLanes;
  const int row = threadIdx.x % kGroupThreads / kLanes * 16 + lane % 16;
#pragma unroll
  for (int step = 0; step < kWidth / 16; ++step) {
    const uint4 words = loadMatrices(tile + Tile<kWidth>::offsetOf(row, 2 * step + lane / 16));
    queries[step][0] = words.x;
    queries[step][1] = words.y;
    queries[step][2] = words.z;
    queries[step][3] = words.w;
  }
}

// By mma.sync. `width` is how many columns are not padding.
template <int kWidth>
struct WarpProducts {
  __device__ __forceinline__ static void score(const HeldRows<kWidth>& queries, uint32_t keys,
                                               int width, float (&scores)[kScores]) {
    const int lane = threadIdx.x % kLanes;
#pragma unroll
    for (float& score : scores) score = 0;
#pragma unroll
    for (int step = 0; step < kWidth / 16; ++step) {
      if (step > 1 && 16 * step >= width) break;
#pragma unroll
      for (int pair = 0; pair < kTileRows / 16; ++pair) {
        const int place =
            Tile<kWidth>::offsetOf(16 * pair + lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2);
        addPair(scores + 8 * pair, queries[step], loadMatrices(keys + place));
      }
    }
  }

  __device__ __forceinline__ static void mix(const HeldRows<kTileRows>& weights, uint32_t values,
                                             int width, float (&sums)[kWidth / 2]) {
    const int lane = threadIdx.x % kLanes;
#pragma unroll
    for (int pair = 0; pair < kWidth / 16; ++pair) {
      if (pair > 1 && 16 * pair >= width) break;
#pragma unroll
      for (int step = 0; step < kTileRows / 16; ++step) {
        const int place = Tile<kWidth>::offsetOf(16 * step + lane % 16, 2 * pair + lane / 16);
        addPair(sums + 8 * pair, weights[step], loadTransposedMatrices(values + place));
      }
    }
  }

 private:
  // Two blocks of 8 columns.
  __device__ __forceinline__ static void addPair(float* sums, const uint32_t (&rows)[4],
                                                 const uint4& columns) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      multiplyAdd(*reinterpret_cast<float(*)[4]>(sums + 4 * i), uint2{rows[0], rows[2]},
                  uint2{rows[1], rows[3]}, halfOf(columns, i));
    }
  }
};

__device__ __forceinline__ int rowOfSum(int index) { return index / 2 % 2; }
__device__ __forceinline__ int columnOfSum(int index) {
  return index / 4 * 8 + threadIdx.x % 4 * 2 + index % 2;
}
// Within the warpgroup's tile.
__device__ __forceinline__ int queryOfRow(int row) {
  return threadIdx.x % kGroupThreads / kLanes * 16 + threadIdx.x % kLanes / 4 + 8 * row;
}

__device__ __forceinline__ float powerOfTwo(float exponent) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
  return exponent;
}

// A softmax that has seen some keys. The exponents are the scores times `factor`.
struct RunningSoftmax {
  float factor;
  float peaks[2] = {-INFINITY, -INFINITY};
  float totals[2] = {};  // of this lane's keys

  // Moves a row on to a peak that is no lower, and gives the factor for what came before. While
  // every score so far is masked out, that is 0 and not NaN.
  __device__ __forceinline__ float raise(int row, float peak) {
    const float fading = powerOfTwo((peaks[row] - originOf(peak)) * factor);
    peaks[row] = peak;
    totals[row] *= fading;
    return fading;
  }

  // Turns the first kCount scores into weights; the others get none. The peaks need only be near
  // the highest scores, so they seldom move, and `sums` are seldom rescaled. A mask may hold
  // numbers so large that only their difference can be scaled.
  template <bool kSubtractsFirst, int kCount, int kSums>
  __device__ __forceinline__ void weigh(float (&scores)[kScores], HeldRows<kTileRows>& weights,
                                        float (&sums)[kSums]) {
    constexpr float kMostExponent = 6;
    float parts[4] = {scores[0], scores[1], scores[2], scores[3]};
#pragma unroll
    for (int i = 4; i < kCount; ++i) parts[i % 4] = fmaxf(parts[i % 4], scores[i]);
    float highest[2] = {fmaxf(parts[0], parts[1]), fmaxf(parts[2], parts[3])};
    const auto isFar = [&](int row) {
      return (highest[row] - peaks[row]) * factor > kMostExponent;
    };
    if (__any_sync(~0U, isFar(0) || isFar(1))) {
      float fading[2];
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        highest[row] = fmaxf(highest[row], __shfl_xor_sync(~0U, highest[row], 1));
        highest[row] = fmaxf(highest[row], __shfl_xor_sync(~0U, highest[row], 2));
        fading[row] = raise(row, fmaxf(highest[row], peaks[row]));
      }
#pragma unroll
      for (int i = 0; i < kSums; ++i) sums[i] *= fading[rowOfSum(i)];
    }
    const float scale = kSubtractsFirst ? 1 : factor;
    const float origins[] = {originOf(peaks[0]) * scale, originOf(peaks[1]) * scale};
#pragma unroll
    for (int i = 0; i < kScores; i += 2) {
      weights[i / 8][i / 2 % 4] = 0;
      if (i >= kCount) continue;
      const float origin = origins[rowOfSum(i)];
      const auto weightOf = [&](float score) {
        return powerOfTwo(kSubtractsFirst ? (score - origin) * factor : score * factor - origin);
      };
      const float even = weightOf(scores[i]);
      const float odd = weightOf(scores[i + 1]);
      totals[rowOfSum(i)] += even + odd;
      weights[i / 8][i / 2 % 4] = packHalves(even, odd);
    }
  }

  // Divides by the totals, and stores whole vectors.
  template <int kCount>
  __device__ __forceinline__ void store(const float (&sums)[kCount], const Head& output,
                                        int firstQuery) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float total = totals[row] + __shfl_xor_sync(~0U, totals[row], 1);
      total += __shfl_xor_sync(~0U, total, 2);
      const float share = __fdividef(1, total);
      const int query = firstQuery + queryOfRow(row);
#pragma unroll
      for (int first = 0; first < kCount; first += 16) {
        uint32_t words[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          words[i] = packHalves(sums[first + 4 * i + 2 * row] * share,
                                sums[first + 4 * i + 2 * row + 1] * share);
        }
        transposeInQuad(words);
        const int column = 2 * first + threadIdx.x % 4 * kPackSize;
        if (query < output.rows && column < output.width) {
          *reinterpret_cast<uint4*>(output.data + int64_t{query} * output.pitch + column) = {
              words[0], words[1], words[2], words[3]};
        }
      }
    }
  }

  // The same for an output of 8 bits, in half vectors.
  template <int kCount>
  __device__ __forceinline__ void storeBytes(const float (&sums)[kCount], const TensorView& output,
                                             const ByteStore& bytes, int firstQuery) const {
    char* head = static_cast<char*>(output.data) + blockIdx.z * output.strides[0] +
                 blockIdx.y * output.strides[1];
    float shares[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float total = totals[row] + __shfl_xor_sync(~0U, totals[row], 1);
      total += __shfl_xor_sync(~0U, total, 2);
      shares[row] = __fdividef(1, total);
    }
    float whole = 0;
#pragma unroll
    for (int first = 0; first < kCount; first += 16) {
      uint32_t words[4];  // two columns of the upper row, then of the lower
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* four = sums + first + 4 * i;
        const float values[] = {four[0] * shares[0], four[1] * shares[0], four[2] * shares[1],
                                four[3] * shares[1]};
        whole += values[0] + values[1] + (values[2] + values[3]);
        words[i] = bytes.word(output.type, values[0], values[1], values[2], values[3]);
      }
      transposeInQuad(words);
      const int column = 2 * first + threadIdx.x % 4 * kPackSize;
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const int query = firstQuery + queryOfRow(row);
        const uint32_t pairs = row == 0 ? 0x5410 : 0x7632;
        if (query < output.sizes[2] && column < output.sizes[3]) {
          *reinterpret_cast<uint2*>(head + query * output.strides[2] + column) = {
              __byte_perm(words[0], words[1], pairs), __byte_perm(words[2], words[3], pairs)};
        }
      }
    }
    bytes.reportUnlessFinite(whole);
  }

  __device__ __forceinline__ static float originOf(float peak) {
    return peak == -INFINITY ? 0 : peak;
  }
};

// A lane's two rows of a mask.
struct MaskRows {
  const float* rows[2];
  int step;
  int keys;
  bool inPairs;

  __device__ __forceinline__ MaskRows(const TensorView& mask, int image, int head, int firstQuery)
      : step(static_cast<int>(mask.strides[3])), keys(static_cast<int>(mask.sizes[3])) {
    const float* matrix = static_cast<const float*>(mask.data) +
                          image % static_cast<int>(mask.sizes[0]) * mask.strides[0] +
                          head * mask.strides[1];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      rows[row] = matrix + min(firstQuery + queryOfRow(row), static_cast<int>(mask.sizes[2]) - 1) *
                               mask.strides[2];
    }
    inPairs = step == 1 && (keys | mask.strides[2]) % 2 == 0 &&
              reinterpret_cast<uintptr_t>(matrix) % sizeof(float2) == 0;
  }

  // In the order of the scores. Keys beyond the last are masked out.
  template <int kCount>
  __device__ __forceinline__ void load(int firstKey, float (&terms)[kCount]) const {
    if (inPairs) {
#pragma unroll
      for (int i = 0; i < kCount; i += 2) {
        const int key = firstKey + columnOfSum(i);
        float2 pair{-INFINITY, -INFINITY};
        if (key < keys) pair = *reinterpret_cast<const float2*>(rows[rowOfSum(i)] + key);
        terms[i] = pair.x;
        terms[i + 1] = pair.y;
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int key = firstKey + columnOfSum(i);
      terms[i] = key < keys ? rows[rowOfSum(i)][key * step] : -INFINITY;
    }
  }
};

}  // namespace saker::kernels::attention
