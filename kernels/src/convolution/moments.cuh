// The sums that normalise a row of a product, taken as it goes by. Its mean is left to the weights:
// see centredWeights.
#pragma once

#include "convolution/results.cuh"

namespace saker::kernels::convolution {

struct alignas(8) Moments {
  float sum = 0;
  float squares = 0;

  __device__ __forceinline__ void add(const uint4& halves) {
    float values[kPackSize];
    unpackHalves(halves, values);
    float pack = values[0] * values[0];
#pragma unroll
    for (int i = 1; i < kPackSize; ++i) pack += values[i] * values[i];
    squares += pack;
    float parts[] = {values[0], values[1]};
#pragma unroll
    for (int i = 2; i < kPackSize; ++i) parts[i % 2] += values[i];
    sum += parts[0] + parts[1];
  }

  // Of the four lanes that share the row.
  __device__ __forceinline__ Moments inQuad() const {
    Moments all = *this;
#pragma unroll
    for (int distance = 1; distance <= 2; distance *= 2) {
      all.sum += __shfl_xor_sync(~0U, all.sum, distance);
      all.squares += __shfl_xor_sync(~0U, all.squares, distance);
    }
    return all;
  }

  // A row that varies by less than float16 resolves beside its mean counts as varying by that much,
  // or the product's own rounding would be magnified.
  __device__ __forceinline__ float inverseDeviation(const PixelNorm& norm, float share) const {
    constexpr float kResolution = 0x1p-22F;
    const float mean = norm.subtractsMean ? sum * share : 0;
    return rsqrtf(atLeast(squares * share - mean * mean, mean * mean * kResolution) + norm.epsilon);
  }
};

}  // namespace saker::kernels::convolution
