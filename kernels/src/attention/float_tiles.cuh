// What the float32 attention kernels share: a warpgroup has 64 queries of a head, and takes 32 keys
// at a time.
#pragma once

#include "attention/tiles.cuh"
#include "fast_divide.cuh"
#include "float_mma.cuh"
#include "launch.cuh"
#include "walk.cuh"

namespace saker::kernels::attention {

inline constexpr int kKeys = kSplitTerms;
inline constexpr int kKeyScores = kKeys / 2;  // of a lane

struct FloatArguments {
  AttentionOperands operands;
  Walk<2> termRows[2];  // where each query's column terms and row terms start
  Divisor gridColumns;
};

// One head's matrix, with zeros around it.
struct FloatHead {
  float* data;
  int pitch;
  int rows;
  int width;

  __device__ __forceinline__ explicit FloatHead(const TensorView& view)
      : data(static_cast<float*>(view.data) + blockIdx.z * view.strides[0] +
             blockIdx.y * view.strides[1]),
        pitch(static_cast<int>(view.strides[2])),
        rows(static_cast<int>(view.sizes[2])),
        width(static_cast<int>(view.sizes[3])) {}

  __device__ __forceinline__ bool has(int row, int column) const {
    return row < rows && column < width;
  }

  template <class Vector>
  __device__ __forceinline__ Vector& at(int row, int column) const {
    return *reinterpret_cast<Vector*>(data + (row * pitch + column));
  }

  template <class Vector>
  __device__ __forceinline__ Vector read(int row, int column) const {
    return has(row, column) ? at<Vector>(row, column) : Vector{};
  }

  // The lane's terms of a row, among the 32 from `first` on.
  __device__ __forceinline__ void readTerms(int row, int first, float (&terms)[kLaneTerms]) const {
#pragma unroll
    for (int i = 0; i < kLaneTerms; i += 4) {
      const auto quad = read<float4>(row, first + threadIdx.x % 4 * kLaneTerms + i);
      terms[i] = quad.x;
      terms[i + 1] = quad.y;
      terms[i + 2] = quad.z;
      terms[i + 3] = quad.w;
    }
  }
};

__device__ __forceinline__ void addGridTerms(const FloatArguments& arguments, int firstQuery,
                                             int firstKey, float (&scores)[kKeyScores]) {
  const AttentionOperands& operands = arguments.operands;
  const int queries = static_cast<int>(operands.query.sizes[2]);
  const int lastKey = static_cast<int>(operands.key.sizes[2]) - 1;
  const int before = (blockIdx.z * gridDim.y + blockIdx.y) * queries;
#pragma unroll 1
  for (int which = 1; which >= 0; --which) {
    const TensorView& term = which == 0 ? operands.columnTerm : operands.rowTerm;
    const auto rowOf = [&](int row) {
      const int query = before + min(firstQuery + queryOfRow(row), queries - 1);
      return static_cast<const float*>(term.data) + arguments.termRows[which].at(query)[1];
    };
    const float* rows[] = {rowOf(0), rowOf(1)};
    const int step = static_cast<int>(term.strides[term.rank - 1]);
#pragma unroll
    for (int i = 0; i < kKeyScores; ++i) {
      uint32_t gridRow = min(firstKey + columnOfSum(i), lastKey);
      const int gridColumn = arguments.gridColumns.split(gridRow);
      scores[i] += rows[rowOfSum(i)][(which == 0 ? gridColumn : static_cast<int>(gridRow)) * step];
    }
  }
}

// Scales the sums of products and adds the terms. Keys beyond the last are masked out.
__device__ __forceinline__ void completeScores(const FloatArguments& arguments, int firstQuery,
                                               int firstKey, float (&scores)[kKeyScores]) {
  const AttentionOperands& operands = arguments.operands;
#pragma unroll
  for (float& score : scores) score *= operands.scale;
  if (operands.mask.rank > 0) {
    float terms[kKeyScores];
    MaskRows(operands.mask, blockIdx.z, blockIdx.y, firstQuery).load(firstKey, terms);
#pragma unroll
    for (int i = 0; i < kKeyScores; ++i) scores[i] += terms[i];
  }
  if (operands.rowTerm.rank > 0) addGridTerms(arguments, firstQuery, firstKey, scores);
  const int keysLeft = static_cast<int>(operands.key.sizes[2]) - firstKey;
  if (keysLeft >= kKeys) return;
#pragma unroll
  for (int i = 0; i < kKeyScores; ++i) {
    if (columnOfSum(i) >= keysLeft) scores[i] = -INFINITY;
  }
}

// The softmax of one row, which has seen some keys.
struct RunningRow {
  float peak = -INFINITY;
  float total = 0;  // of this lane's keys

  // Gives the factor for what came before.
  __device__ __forceinline__ float weigh(const float (&scores)[kKeyScores], int row,
                                         float (&weights)[kLaneTerms]) {
    const auto scoreOf = [&](int term) { return scores[term / 2 * 4 + 2 * row + term % 2]; };
    float highest = peak;
#pragma unroll
    for (int term = 0; term < kLaneTerms; ++term) highest = fmaxf(highest, scoreOf(term));
    highest = fmaxf(highest, __shfl_xor_sync(~0U, highest, 1));
    highest = fmaxf(highest, __shfl_xor_sync(~0U, highest, 2));
    const float origin = RunningSoftmax::originOf(highest);
    const float fading = powerOfTwo((peak - origin) * kLog2E);
    peak = highest;
    float sum = 0;
#pragma unroll
    for (int term = 0; term < kLaneTerms; ++term) {
      weights[term] = powerOfTwo((scoreOf(term) - origin) * kLog2E);
      sum += weights[term];
    }
    total = total * fading + sum;
    return fading;
  }

  __device__ __forceinline__ float share() const {
    const float half = total + __shfl_xor_sync(~0U, total, 1);
    return 1 / (half + __shfl_xor_sync(~0U, half, 2));
  }
};

template <class Kernel>
AttentionVariant floatVariant(const Gpu& gpu, const AttentionOperands& operands, std::string name,
                              Kernel kernel, size_t sharedBytes, int warpgroups = 1) {
  FloatArguments fixed{};
  if (operands.rowTerm.rank > 0) {
    const auto rowsOf = [](const TensorView& term) {
      return walkOver<2>({numbering(term, ~axisBit(term.rank - 1)), term});
    };
    fixed.termRows[0] = rowsOf(operands.columnTerm);
    fixed.termRows[1] = rowsOf(operands.rowTerm);
    fixed.gridColumns = Divisor(operands.columnTerm.sizes[operands.columnTerm.rank - 1]);
  }
  const int64_t* sizes = operands.query.sizes;
  const LaunchShape shape{dim3(groupsOf(sizes[2], warpgroups * kTileRows), sizes[1], sizes[0]),
                          dim3(warpgroups * kGroupThreads), sharedBytes};
  const auto run = [=](const AttentionOperands& placed, cudaStream_t stream) {
    FloatArguments arguments = fixed;
    arguments.operands = placed;
    return launch(gpu, stream, shape, kernel, arguments);
  };
  return {std::move(name), run};
}

}  // namespace saker::kernels::attention
