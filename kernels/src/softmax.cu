// Softmax along one axis. A team holds its row in registers, and reads again only what won't fit.
#include "half_packs.cuh"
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

// Where neighbouring rows lie side by side, a thread has a pack of them. It reads its share of them
// for their peaks and sums, and again for the results.
__global__ void __launch_bounds__(kMaxTeamBlock)
    softmaxColumns(const __grid_constant__ SoftmaxProblem p) {
  constexpr int kLoadsInFlight = 4;
  const uint32_t length = p.teams.row() < p.rows.count ? p.length : 0;
  const Offsets<2> row = p.rows.atOrFirst(p.teams.row());
  const auto forEachPack = [&](auto visit) {
    p.teams.forEachLoad<HalfPack, kLoadsInFlight>(
        p.input, 0, length, [&](uint32_t index) { return row[0] + index * p.inputStep; }, visit);
  };
  beginKernel();
  float most[kPackSize];
  setAll(most, -INFINITY);
  forEachPack([&](const float(&values)[kPackSize]) {
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) most[i] = fmaxf(most[i], values[i]);
  });
  p.teams.combineEach<true>(most, [](float a, float b) { return fmaxf(a, b); });
  float shares[kPackSize] = {};
  forEachPack([&](const float(&values)[kPackSize]) {
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) shares[i] += __expf(values[i] - most[i]);
  });
  p.teams.combineEach<true>(shares, Add{});
#pragma unroll
  for (float& share : shares) share = 1 / share;
  uint32_t index = p.teams.member();
  forEachPack([&](const float(&values)[kPackSize]) {
    float results[kPackSize];
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) results[i] = __expf(values[i] - most[i]) * shares[i];
    HalfPack::store(p.output, row[1] + index * p.outputStep, results);
    index += p.teams.size();
  });
}

cudaError_t launchColumns(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                          const TensorView& output, int axis) {
  constexpr int kPacksPerThread = 8;
  Views<2> views{input, output};
  groupAlong(views, fastestAxis(input), kPackSize);
  const Walk<2> rows = walkOver(onlyAlong(views, ~axisBit(axis)));
  const int64_t length = input.sizes[axis];
  const SoftmaxProblem problem{
      placeOf(input),
      placeOf(output),
      rows,
      Teams(rows.count, (length + kPacksPerThread - 1) / kPacksPerThread, 2),
      static_cast<uint32_t>(length),
      static_cast<int32_t>(input.strides[axis]),
      static_cast<int32_t>(output.strides[axis])};
  return launch(gpu, stream, problem.teams.launchShape(), softmaxColumns, problem);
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
    const auto kernel = withFloatType(
        input.type, [](auto type) { return &softmaxShortRows<decltype(type)::value>; });
    return launch(gpu, stream, threadForEach(rows.count, kShortRowsPerThread), kernel, problem);
  }
  return launch(gpu, stream, problem.teams.launchShape(), softmaxRows<kWidth>, problem);
}

struct ExpectationProblem {
  Place scores;
  Place values;
  Place output;
  Walk<3> rows;
  uint32_t length;  // in accesses to the scores
  int32_t scoreStep;
  int32_t valueStep;
};

// A thread reads its row twice, the second time from the cache.
template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    expectRows(const __grid_constant__ ExpectationProblem p) {
  const Offsets<3> row = p.rows.atOrFirst(threadInGrid());
  const auto forEachScore = [&](auto visit) {
#pragma unroll 2
    for (int32_t index = 0; index < static_cast<int32_t>(p.length); ++index) {
      float scores[kWidth];
      Floats<kWidth>::load(p.scores, row[0] + index * p.scoreStep, scores);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) visit(index * kWidth + i, scores[i]);
    }
  };
  beginKernel();
  if (threadInGrid() >= p.rows.count) return;
  float most = -INFINITY;
  forEachScore([&](int32_t /*index*/, float score) { most = fmaxf(most, score); });
  float total = 0;
  float sum = 0;
  forEachScore([&](int32_t index, float score) {
    const float weight = __expf(score - most);
    total += weight;
    sum += weight * loadFloat(p.values.data, p.values.type, row[1] + index * p.valueStep);
  });
  storeFloat(p.output.data, p.output.type, row[2], sum / total);
}

}  // namespace

cudaError_t expectation(const Gpu& gpu, cudaStream_t stream, const TensorView& scores,
                        const TensorView& values, const TensorView& output, int axis) {
  const int width = packAxis(scores) == axis ? kPackSize : 1;
  const ExpectationProblem problem{placeOf(scores),
                                   placeOf(values),
                                   placeOf(output),
                                   walkOver(onlyAlong<3>({scores, values, output}, ~axisBit(axis))),
                                   static_cast<uint32_t>(scores.sizes[axis] / width),
                                   static_cast<int32_t>(scores.strides[axis] * width),
                                   static_cast<int32_t>(values.strides[axis])};
  return launch(gpu, stream, threadForEach(problem.rows.count),
                width == 1 ? expectRows<1> : expectRows<kPackSize>, problem);
}

cudaError_t softmax(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                    const TensorView& output, int axis, bool logarithm) {
  // Below this, threads that each take eight rows would leave the device idle.
  constexpr int64_t kFewestInColumns = 1 << 18;
  const int packed = packAxis(input, output);
  if (packed >= 0 && packed != axis && input.type == ElementType::Float16 && !logarithm &&
      countAlong(input) >= kFewestInColumns) {
    return launchColumns(gpu, stream, input, output, axis);
  }
  const auto run = packed == axis ? launchSoftmax<kPackSize> : launchSoftmax<1>;
  return run(gpu, stream, input, output, axis, logarithm);
}

}  // namespace saker::kernels
