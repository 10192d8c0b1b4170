// Telling the host of an index that is out of range.
#pragma once

#include "faults.hpp"

namespace saker::kernels {

// The nearest index in [lowest, end). `report` may be null.
__device__ __forceinline__ int64_t checkedIndex(int64_t index, int64_t lowest, int64_t end,
                                                BadIndex* report) {
  if (index >= lowest && index < end) return index;
  if (report != nullptr) {
    const BadIndex bad{index, static_cast<int32_t>(lowest), static_cast<int32_t>(end)};
    *reinterpret_cast<uint4*>(report) = reinterpret_cast<const uint4&>(bad);
  }
  return index < lowest ? lowest : end - 1;
}

}  // namespace saker::kernels
