// Running sums and products, with a block for each row.
#include "block_scan.cuh"
#include "combining.cuh"

namespace saker::kernels {
namespace {

struct CumulativeProblem {
  Accumulation settings;
  Place input;
  Place output;
  Walk<2> rows;
  uint32_t length;
  int32_t inputStride;
  int32_t outputStride;
};

template <class Stored>
__global__ void __launch_bounds__(kMaxBlockThreads)
    accumulateRow(const __grid_constant__ CumulativeProblem p) {
  using Value = typename Stored::Value;
  const Offsets<2> row = p.rows.at(blockIdx.x);
  const AnyKind combine(p.settings.product ? ReduceKind::Product : ReduceKind::Sum);
  const Value identity = p.settings.product ? 1 : 0;
  beginKernel();
  Value carried = identity;
  for (uint32_t first = 0; first < p.length; first += blockDim.x) {
    const uint32_t step = first + threadIdx.x;
    const uint32_t index = p.settings.reverse ? p.length - 1 - step : step;
    Value own[] = {identity};
    if (step < p.length) Stored::load(p.input, row[0] + index * p.inputStride, own);
    const Scanned<Value> scanned = scanBlock(own[0], identity, combine);
    const Value before = combine(carried, scanned.before);
    const Value result[] = {p.settings.exclusive ? before : combine(before, own[0])};
    if (step < p.length) Stored::store(p.output, row[1] + index * p.outputStride, result);
    carried = combine(carried, scanned.total);
  }
}

}  // namespace

cudaError_t accumulate(const Gpu& gpu, cudaStream_t stream, const Accumulation& settings,
                       const TensorView& input, const TensorView& output) {
  const int axis = settings.axis;
  const CumulativeProblem problem{settings,
                                  placeOf(input),
                                  placeOf(output),
                                  walkOver(onlyAlong<2>({input, output}, ~axisBit(axis))),
                                  static_cast<uint32_t>(input.sizes[axis]),
                                  static_cast<int32_t>(input.strides[axis]),
                                  static_cast<int32_t>(output.strides[axis])};
  return launch(gpu, stream, {dim3(problem.rows.count), blockFor(problem.length)},
                holdsFloats(input.type) ? accumulateRow<Floats<1>> : accumulateRow<Integer>,
                problem);
}

}  // namespace saker::kernels
