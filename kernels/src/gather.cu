// Gathering elements by index, and ranges.
#include "selecting.cuh"

namespace saker::kernels {
namespace {

enum Role { kOutput, kData, kIndices, kRoles };

struct GatherProblem {
  Selection selection;
  Place output;
  Walk<kRoles> walk;
};

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    gatherElements(const __grid_constant__ GatherProblem p) {
  const Selection& from = p.selection;
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;
  int64_t source = at[kData];
  for (int i = 0; i < from.tupleLength; ++i) {
    source += selectedIndex(from, at[kIndices], i) * from.strides[i];
  }
  moveElements<kWidth>({from.data.data, from.data.type}, source, p.output, at[kOutput]);
}

template <class Stored, class Number>
__global__ void __launch_bounds__(kBlockThreads)
    countUp(Number start, Number step, Place output, uint32_t count, int32_t stride) {
  beginKernel();
  const uint32_t index = threadInGrid();
  if (index >= count) return;
  const typename Stored::Value values[] = {
      static_cast<typename Stored::Value>(start + static_cast<Number>(index) * step)};
  Stored::store(output, index * stride, values);
}

template <class Stored, class Number>
cudaError_t launchRange(const Gpu& gpu, cudaStream_t stream, Number start, Number step,
                        const TensorView& output) {
  return launch(gpu, stream, threadForEach(output.sizes[0]), countUp<Stored, Number>, start, step,
                placeOf(output), static_cast<uint32_t>(output.sizes[0]),
                static_cast<int32_t>(output.strides[0]));
}

}  // namespace

cudaError_t gather(const Gpu& gpu, cudaStream_t stream, const Selection& selection,
                   const TensorView& output) {
  Views<kRoles> views{output, selection.data, selection.indices};
  const int packed = packAxisOf(selection, output);
  const bool inPacks = packed >= 0;
  if (inPacks) groupAlong(views, packed, kPackSize);
  const GatherProblem problem{selection, placeOf(output), walkOver(views)};
  return launch(gpu, stream, threadForEach(problem.walk.count),
                inPacks ? gatherElements<kPackSize> : gatherElements<1>, problem);
}

cudaError_t fillFloatRange(const Gpu& gpu, cudaStream_t stream, double start, double step,
                           const TensorView& output) {
  return launchRange<Floats<1>>(gpu, stream, start, step, output);
}

cudaError_t fillIntegerRange(const Gpu& gpu, cudaStream_t stream, int64_t start, int64_t step,
                             const TensorView& output) {
  return launchRange<Integer>(gpu, stream, start, step, output);
}

}  // namespace saker::kernels
