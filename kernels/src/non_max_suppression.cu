// NonMaxSuppression in two launches: a list for each image and class, then the lists joined.
#include "kernels/detection.hpp"
#include "suppression.cuh"

namespace saker::kernels {
namespace {

constexpr int kRowColumns = 3;

struct SuppressionProblem {
  SuppressionSettings settings;
  TensorView boxes;
  TensorView scores;
  uint32_t classes;
  Suppression rule;
  Survivors survivors;
};

__global__ void __launch_bounds__(kMaxBlockThreads)
    suppressEachList(const __grid_constant__ SuppressionProblem p) {
  const SuppressionSettings& s = p.settings;
  const uint32_t image = blockIdx.x / p.classes;
  const auto firstScore = static_cast<int32_t>(image * p.scores.strides[0] +
                                               blockIdx.x % p.classes * p.scores.strides[1]);
  const auto items = scoredItems(
      {p.scores.data, p.scores.type},
      [&](uint32_t box) { return firstScore + box * static_cast<int32_t>(p.scores.strides[2]); },
      [&](float score) { return !s.hasScoreThreshold || score > s.scoreThreshold; });
  const auto boxOf = [&](uint32_t box) {
    float v[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      v[i] =
          loadFloat(p.boxes.data, p.boxes.type,
                    image * p.boxes.strides[0] + box * p.boxes.strides[1] + i * p.boxes.strides[2]);
    }
    if (s.centered) return Box::around(v[0], v[1], v[2], v[3]);
    return Box{smaller(v[0], v[2]), smaller(v[1], v[3]), larger(v[0], v[2]), larger(v[1], v[3])};
  };
  beginKernel();
  suppress(p.rule, items, boxOf, p.survivors);
}

__global__ void __launch_bounds__(kMaxBlockThreads)
    joinLists(Survivors survivors, uint32_t classes, int64_t* rows, int64_t* count) {
  beginKernel();
  const Scanned<uint32_t> kept = scanGrid([&](uint32_t list) { return survivors.counts[list]; });
  const Survivors list = survivors.fromList(blockIdx.x);
  for (uint32_t place = threadIdx.x; place < *list.counts; place += blockDim.x) {
    int64_t* row = rows + (kept.before + place) * kRowColumns;
    row[0] = blockIdx.x / classes;
    row[1] = blockIdx.x % classes;
    row[2] = indexIn(list.keys[place]);
  }
  zeroUnusedShare(rows, kept.total * kRowColumns, survivors.limit * kRowColumns);
  if (threadInGrid() == 0) *count = kept.total;
}

}  // namespace

cudaError_t nonMaxSuppression(const Gpu& gpu, cudaStream_t stream,
                              const SuppressionSettings& settings, const TensorView& boxes,
                              const TensorView& scores, int64_t* rows, int64_t* count,
                              void* workspace) {
  const int64_t lists = scores.sizes[0] * scores.sizes[1];
  const auto classes = static_cast<uint32_t>(scores.sizes[1]);
  const auto candidates = static_cast<uint32_t>(scores.sizes[2]);
  const Survivors survivors = Survivors::in(workspace, lists, settings.limitPerClass);
  const Suppression rule{candidates, candidates, settings.overlapThreshold, 0};
  const cudaError_t status =
      launch(gpu, stream, {dim3(lists), blockFor(candidates)}, suppressEachList,
             SuppressionProblem{settings, boxes, scores, classes, rule, survivors});
  if (status != cudaSuccess) return status;
  return launch(gpu, stream, {dim3(lists), blockFor(survivors.limit)}, joinLists, survivors,
                classes, rows, count);
}

size_t suppressionWorkspaceBytes(const SuppressionSettings& settings, const TensorView& scores) {
  return Survivors::bytes(scores.sizes[0] * scores.sizes[1], settings.limitPerClass);
}

}  // namespace saker::kernels
