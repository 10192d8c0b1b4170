// The softmax of contiguous values.
#pragma once

#include <cmath>

#include "elementwise/vector_math.hpp"

namespace saker::cpu {

// `y` may be `x`.
template <class T>
SAKER_WIDE_VECTORS void softmaxOfRow(const T* x, T* y, int64_t size, bool logarithm) {
  T largest = -INFINITY;
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < size; ++i) largest = x[i] > largest ? x[i] : largest;
  double sum = 0;
  if (logarithm) {
    for (int64_t i = 0; i < size; ++i) sum += vectorExp(x[i] - largest);
    const auto logSum = static_cast<T>(std::log(sum));
    for (int64_t i = 0; i < size; ++i) y[i] = x[i] - largest - logSum;
    return;
  }
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) y[i] = vectorExp(x[i] - largest);
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < size; ++i) sum += y[i];
  const auto scale = static_cast<T>(1 / sum);
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) y[i] *= scale;
}

}  // namespace saker::cpu
