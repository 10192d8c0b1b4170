// What gathering and scattering have in common.
#pragma once

#include "bad_index.cuh"
#include "elements.cuh"
#include "kernels/indexing.hpp"

namespace saker::kernels {

// Index `which` of the tuple at `offset`, always inside its axis.
__device__ __forceinline__ int64_t selectedIndex(const Selection& selection, int32_t offset,
                                                 int which) {
  const Place indices{selection.indices.data, selection.indices.type};
  const int64_t size = selection.sizes[which];
  const int64_t index = checkedIndex(loadInteger(indices, offset + which * selection.tupleStride),
                                     -size, size, selection.badIndex);
  return index < 0 ? index + size : index;
}

// The axis along which packs move between the selection and `other`, or -1.
inline int packAxisOf(const Selection& selection, const TensorView& other) {
  const int axis = packAxis(other, selection.data);
  const bool staysAligned =
      std::all_of(selection.strides, selection.strides + selection.tupleLength,
                  [](int64_t stride) { return stride % kPackSize == 0; });
  return axis >= 0 && selection.indices.strides[axis] == 0 && staysAligned ? axis : -1;
}

}  // namespace saker::kernels
