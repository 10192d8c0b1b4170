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

// A row this short is too little work for a thread, so each takes several.
constexpr int kShortRow = 4;
constexpr int kShortRowsPerThread = 4;

template <ElementType kInputType>
__global__ void __launch_bounds__(kBlockThreads)
    softmaxShortRows(const __grid_constant__ SoftmaxProblem p) {
  Offsets<2> rows[kShortRowsPerThread];
#pragma unroll
  for (int k = 0; k < kShortRowsPerThread; ++k) {
    rows[k] = p.rows.atOrFirst(itemOfThread<kShortRowsPerThread>(k));
  }
  beginKernel();

  Floats<1> stored[kShortRowsPerThread][kShortRow];
#pragma unroll
  for (int k = 0; k < kShortRowsPerThread; ++k) {
#pragma unroll
    for (uint32_t i = 0; i < kShortRow; ++i) {
      stored[k][i].fetch({p.input.data, kInputType},
                         rows[k][0] + min(i, p.length - 1) * p.inputStep);
    }
  }
#pragma unroll
  for (int k = 0; k < kShortRowsPerThread; ++k) {
    if (itemOfThread<kShortRowsPerThread>(k) >= p.rows.count) break;
    float values[kShortRow][1];
    float most = -INFINITY;
#pragma unroll
    for (int i = 0; i < kShortRow; ++i) {
      stored[k][i].unpack(kInputType, values[i]);
      most = fmaxf(most, *values[i]);
    }
    float sum = 0;
#pragma unroll
    for (uint32_t i = 0; i < kShortRow; ++i) {
      *values[i] = i < p.length ? __expf(*values[i] - most) : 0;
      sum += *values[i];
    }
    const float share = 1 / sum;
#pragma unroll
    for (uint32_t i = 0; i < kShortRow; ++i) {
      *values[i] *= share;
      if (i < p.length) Floats<1>::store(p.output, rows[k][1] + i * p.outputStep, values[i]);
    }
  }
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
  if (input.sizes[axis] <= kShortRow && !logarithm) {
    const auto kernel = input.type == ElementType::Float16 ? softmaxShortRows<ElementType::Float16>
                                                           : softmaxShortRows<ElementType::Float32>;
    return launch(gpu, stream, threadForEach(rows.count, kShortRowsPerThread), kernel, problem);
  }
  return launch(gpu, stream, problem.teams.launchShape(), softmaxRows<kWidth>, problem);
}

}  // namespace

cudaError_t softmax(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                    const TensorView& output, int axis, bool logarithm) {
  const auto run = packAxis(input, output) == axis ? launchSoftmax<kPackSize> : launchSoftmax<1>;
  return run(gpu, stream, input, output, axis, logarithm);
}

}  // namespace saker::kernels
