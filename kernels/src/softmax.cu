// Softmax along one axis. A team holds its row in registers, and reads again only what won't fit.
#include "elements.cuh"
#include "kernels/normalize.hpp"
#include "teams.cuh"

namespace saker::kernels {
namespace {

template <int kWidth>
constexpr int kHeld = kWidth == 1 ? 8 : 2;

struct SoftmaxProblem {
  Place input;
  Place output;
  Walk<2> rows;
  Teams teams;
  uint32_t length;  // in accesses
  int32_t inputStep;
  int32_t outputStep;
  bool logarithm;
};

template <int kWidth>
__global__ void __launch_bounds__(kMaxTeamBlock)
    softmaxRows(const __grid_constant__ SoftmaxProblem p) {
  const uint32_t length = p.teams.row() < p.rows.count ? p.length : 0;
  const Offsets<2> row = p.rows.atOrFirst(p.teams.row());
  const auto indexOf = [&](int k) { return p.teams.member() + k * p.teams.size(); };
  beginKernel();

  Floats<kWidth> stored[kHeld<kWidth>];
  float held[kHeld<kWidth>][kWidth];
#pragma unroll
  for (int k = 0; k < kHeld<kWidth>; ++k) {
    if (indexOf(k) < length) stored[k].fetch(p.input, row[0] + indexOf(k) * p.inputStep);
  }
#pragma unroll
  for (int k = 0; k < kHeld<kWidth>; ++k) {
    if (indexOf(k) < length) stored[k].unpack(p.input.type, held[k]);
  }
  const auto forEachAccess = [&](auto visit) {
#pragma unroll
    for (int k = 0; k < kHeld<kWidth>; ++k) {
      if (indexOf(k) < length) visit(indexOf(k), held[k]);
    }
    for (uint32_t index = indexOf(kHeld<kWidth>); index < length; index += p.teams.size()) {
      float values[kWidth];
      Floats<kWidth>::load(p.input, row[0] + index * p.inputStep, values);
      visit(index, values);
    }
  };

  float most = -INFINITY;
  forEachAccess([&](uint32_t /*index*/, const float(&values)[kWidth]) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) most = fmaxf(most, values[i]);
  });
  most = p.teams.combined(most, [](float a, float b) { return fmaxf(a, b); });

  float sum = 0;
  forEachAccess([&](uint32_t /*index*/, const float(&values)[kWidth]) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sum += __expf(values[i] - most);
  });
  sum = p.teams.combined(sum, Add{});

  const float normalizer = p.logarithm ? logf(sum) : 1 / sum;
  forEachAccess([&](uint32_t index, const float(&values)[kWidth]) {
    float results[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const float shifted = values[i] - most;
      results[i] = p.logarithm ? shifted - normalizer : __expf(shifted) * normalizer;
    }
    Floats<kWidth>::store(p.output, row[1] + index * p.outputStep, results);
  });
}

template <int kWidth>
cudaError_t launchSoftmax(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                          const TensorView& output, int axis, bool logarithm) {
  const Walk<2> rows = walkOver(onlyAlong<2>({input, output}, ~axisBit(axis)));
  const auto length = static_cast<uint32_t>(input.sizes[axis] / kWidth);
  const SoftmaxProblem problem{
      placeOf(input),
      placeOf(output),
      rows,
      teamsFor(input, axisBit(axis), rows.count, length, kHeld<kWidth>, kWidth),
      length,
      static_cast<int32_t>(input.strides[axis] * kWidth),
      static_cast<int32_t>(output.strides[axis] * kWidth),
      logarithm};
  return launch(gpu, stream, problem.teams.launchShape(), softmaxRows<kWidth>, problem);
}

}  // namespace

cudaError_t softmax(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                    const TensorView& output, int axis, bool logarithm) {
  const auto run = packAxis(input, output) == axis ? launchSoftmax<kPackSize> : launchSoftmax<1>;
  return run(gpu, stream, input, output, axis, logarithm);
}

}  // namespace saker::kernels
