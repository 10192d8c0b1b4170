// Reading and writing where indices say, and making runs of numbers.
#pragma once

#include "faults.hpp"
#include "kernels/reduce.hpp"

namespace saker::kernels {

// The elements of a tensor that indices select. Both views have the selection's shape, with a
// stride of 0 along the axes that they don't depend on.
struct Selection {
  TensorView data;     // the elements that indices of 0 would select
  TensorView indices;  // the first index of each tuple, as Int32 or Int64
  int tupleLength = 1;
  int64_t tupleStride = 0;  // from one index of a tuple to the next
  // Of the tensor's axis that each index of a tuple runs along. No size is 0.
  int64_t sizes[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};
  BadIndex* badIndex = nullptr;  // may stay null

  Selection at(const void* dataAddress, const void* indicesAddress, BadIndex* report) const {
    Selection placed = *this;
    placed.badIndex = report;
    placed.data = data.at(dataAddress);
    placed.indices = indices.at(indicesAddress);
    return placed;
  }
};

// A negative index counts from the end; one that is still outside is reported, and moves to the
// nearest end.
cudaError_t gather(const Gpu& gpu, cudaStream_t stream, const Selection& selection,
                   const TensorView& output);

struct Scattering {
  bool combines = false;  // otherwise the last update to a place replaces what is there
  ReduceKind kind = ReduceKind::Sum;
};

// Updates the selection in place, with indices as for gather. Combining takes the types that
// reduce does.
cudaError_t scatter(const Gpu& gpu, cudaStream_t stream, const Scattering& scattering,
                    const Selection& selection, const TensorView& updates, void* workspace);
cudaError_t scatterWorkspaceBytes(const Scattering& scattering, const Selection& selection,
                                  size_t& bytes);

// output[i] = start + i * step, along one axis.
cudaError_t fillFloatRange(const Gpu& gpu, cudaStream_t stream, double start, double step,
                           const TensorView& output);
cudaError_t fillIntegerRange(const Gpu& gpu, cudaStream_t stream, int64_t start, int64_t step,
                             const TensorView& output);

}  // namespace saker::kernels
