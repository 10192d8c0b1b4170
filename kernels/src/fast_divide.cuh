// Division by a number that is the same for a whole launch, as a multiplication.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace saker::kernels {

// Exact for dividends below 2^31.
struct Divisor {
  uint32_t value = 1;
  uint32_t multiplier = 1;
  uint32_t shift = 0;

  Divisor() = default;
  explicit Divisor(int64_t divisor) : value(static_cast<uint32_t>(divisor > 0 ? divisor : 1)) {
    while ((uint64_t{1} << shift) < value) ++shift;
    multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1);
  }

  __host__ __device__ __forceinline__ uint32_t divide(uint32_t n) const {
    return (static_cast<uint32_t>(uint64_t{n} * multiplier >> 32) + n) >> shift;
  }

  // Returns the remainder and leaves the quotient in `n`.
  __host__ __device__ __forceinline__ uint32_t split(uint32_t& n) const {
    const uint32_t quotient = divide(n);
    const uint32_t remainder = n - quotient * value;
    n = quotient;
    return remainder;
  }
};

}  // namespace saker::kernels
