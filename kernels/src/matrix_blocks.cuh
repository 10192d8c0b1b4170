// A warp's product of blocks of 16 by 16 halves.
#pragma once

#include "mma.cuh"

namespace saker::kernels {

// Each block is four matrices of 8 by 8: its two halves of rows or columns at the first eight
// products, then at the others. The sums are of the first eight columns, and of the others.
__device__ __forceinline__ void multiplyBlocks(float (&first)[4], float (&second)[4],
                                               const uint4& rows, const uint4& columns) {
  const uint2 upper{rows.x, rows.z};
  const uint2 lower{rows.y, rows.w};
  multiplyAdd(first, upper, lower, uint2{columns.x, columns.z});
  multiplyAdd(second, upper, lower, uint2{columns.y, columns.w});
}

}  // namespace saker::kernels
