// Teams of threads that each work on one row and combine their results in a fixed order.
#pragma once

#include "elements.cuh"

namespace saker::kernels {

inline constexpr int kWarpThreads = 32;
inline constexpr uint32_t kWholeWarp = 0xFFFFFFFFU;
inline constexpr int kMaxTeamBlock = 512;

// The exponent of the least power of two that is not below `value`.
inline int ceilLog2(int64_t value) {
  int exponent = 0;
  while ((int64_t{1} << exponent) < value) ++exponent;
  return exponent;
}

// A team's size and the spacing of its members are powers of two. The threads between two members
// belong to the teams of the next rows.
class Teams {
 public:
  Teams() = default;

  // `size` members if a block holds as many. Where a row's neighbours in memory are other rows,
  // `adjacentRows` is how many of them neighbouring threads should read at least; otherwise 1.
  Teams(int64_t rows, int64_t size, int64_t adjacentRows) : rows_(static_cast<uint32_t>(rows)) {
    sizeShift_ = ceilLog2(size);
    if (adjacentRows > 1) {
      const int fillsWarp = ceilLog2(kWarpThreads) - sizeShift_;
      spacingShift_ = std::min(std::max(ceilLog2(adjacentRows), fillsWarp), ceilLog2(rows));
    }
    sizeShift_ = std::min(sizeShift_, ceilLog2(kMaxTeamBlock) - spacingShift_);
  }

  LaunchShape launchShape() const {
    const uint32_t threads = std::max<uint32_t>(span(), kBlockThreads);
    const uint32_t rowsPerBlock = threads >> sizeShift_;
    return {dim3((rows_ + rowsPerBlock - 1) / rowsPerBlock), dim3(threads)};
  }

  __device__ __forceinline__ uint32_t size() const { return 1U << sizeShift_; }
  __device__ __forceinline__ uint32_t member() const {
    return (threadIdx.x >> spacingShift_) & (size() - 1);
  }
  // The last block's may be past the end.
  __device__ __forceinline__ uint32_t row() const {
    const uint32_t spansBefore = threadIdx.x >> (sizeShift_ + spacingShift_);
    return blockIdx.x * (blockDim.x >> sizeShift_) + (spansBefore << spacingShift_) +
           (threadIdx.x & (spacing() - 1));
  }

  // Visits the values of this member's share of the accesses [begin, end).
  template <class Stored, int kLoadsInFlight, class OffsetOf, class Visit>
  __device__ __forceinline__ void forEachLoad(Place from, uint32_t begin, uint32_t end,
                                              OffsetOf offsetOf, Visit visit) const {
    for (uint32_t first = begin + member(); first < end; first += kLoadsInFlight * size()) {
      Stored stored[kLoadsInFlight];
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) {
        if (first + k * size() < end) stored[k].fetch(from, offsetOf(first + k * size()));
      }
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) {
        if (first + k * size() >= end) break;
        typename Stored::Value values[Stored::kWidth];
        stored[k].unpack(from.type, values);
        visit(values);
      }
    }
  }

  // Every thread of the block calls it. Member 0 gets the results, and so do the others if
  // `kForAll`.
  template <bool kForAll, class T, int kCount, class Combine>
  __device__ __forceinline__ void combineEach(T (&values)[kCount], Combine combine) const {
    for (uint32_t distance = spacing(); distance < span() && distance < kWarpThreads;
         distance *= 2) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        values[i] = combine(values[i], __shfl_xor_sync(kWholeWarp, values[i], distance));
      }
    }
    if (span() <= kWarpThreads) return;

    __shared__ T ofWarps[kCount][kMaxTeamBlock];
#pragma unroll
    for (int i = 0; i < kCount; ++i) ofWarps[i][threadIdx.x] = values[i];
    __syncthreads();
    if (kForAll || member() == 0) {
      const uint32_t first = (threadIdx.x & ~(span() - 1)) + (threadIdx.x & (spacing() - 1));
#pragma unroll
      for (int i = 0; i < kCount; ++i) values[i] = ofWarps[i][first];
      for (uint32_t other = first + kWarpThreads; other < first + span(); other += kWarpThreads) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) values[i] = combine(values[i], ofWarps[i][other]);
      }
    }
    __syncthreads();
  }

  template <class T, class Combine>
  __device__ __forceinline__ T combined(T value, Combine combine) const {
    T values[] = {value};
    combineEach<true>(values, combine);
    return values[0];
  }

 private:
  __host__ __device__ uint32_t spacing() const { return 1U << spacingShift_; }
  __host__ __device__ uint32_t span() const { return 1U << (sizeShift_ + spacingShift_); }

  uint32_t rows_ = 0;
  int sizeShift_ = 0;
  int spacingShift_ = 0;
};

// Teams for the rows that run along `axes` of `input`. A row has `length` accesses of `width`
// elements, and a member takes `accessesPerMember` of them.
inline Teams teamsFor(const TensorView& input, uint32_t axes, int64_t rows, int64_t length,
                      int accessesPerMember, int width) {
  const int fastest = fastestAxis(input);
  const bool rowsAreAdjacent = fastest >= 0 && (axes & axisBit(fastest)) == 0;
  const int sectorFilling = width == 1 ? 8 : 4;
  return {rows, (length + accessesPerMember - 1) / accessesPerMember,
          rowsAreAdjacent ? sectorFilling : 1};
}

struct Add {
  template <class T>
  __device__ __forceinline__ T operator()(T a, T b) const {
    return a + b;
  }
};

}  // namespace saker::kernels
