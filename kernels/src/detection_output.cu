// DetectionOutput in two launches: suppression within each class, then the best of each image.
#include "kernels/detection.hpp"
#include "suppression.cuh"

namespace saker::kernels {
namespace {

constexpr int kRowColumns = 7;

// A tensor that is read in its elements' order, whatever its strides.
struct Flattened {
  Place place;
  Walk<2> walk;

  explicit Flattened(const TensorView& view)
      : place(placeOf(view)), walk(walkOver<2>({numbering(view), view})) {}

  __device__ __forceinline__ int32_t offsetOf(uint32_t index) const { return walk.at(index)[1]; }
};

struct DetectionProblem {
  DetectionSettings settings;
  Flattened deltas;
  Flattened scores;
  const float* priors;
  const float* imageSize;
  Suppression rule;
  Survivors survivors;
};

__device__ Box decode(const DetectionProblem& p, uint32_t image, uint32_t label, uint32_t index) {
  const DetectionSettings& s = p.settings;
  const uint32_t ofPrior = image * s.priors + index;
  const uint32_t location = s.shareLocation ? ofPrior : ofPrior * s.classes + label;
  const float* prior = p.priors + 4 * index;
  Floats<1> stored[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    stored[i].fetch(p.deltas.place, p.deltas.offsetOf(4 * location + (s.deltasYFirst ? i ^ 1 : i)));
  }
  float d[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float delta[1];
    stored[i].unpack(p.deltas.place.type, delta);
    d[i] = s.varianceInDeltas ? delta[0] : delta[0] * prior[4 * s.priors + i];
  }
  if (s.cornerCoding) return {prior[0] + d[0], prior[1] + d[1], prior[2] + d[2], prior[3] + d[3]};
  const float width = prior[2] - prior[0] + p.rule.extra;
  const float height = prior[3] - prior[1] + p.rule.extra;
  return Box::around(d[0] * width + (prior[0] + width / 2), d[1] * height + (prior[1] + height / 2),
                     expf(d[2]) * width, expf(d[3]) * height);
}

__device__ Box clipped(const DetectionProblem& p, const Box& box) {
  if (!p.settings.clip) return box;
  const float bottom = p.settings.normalized ? 1 : truncf(p.imageSize[0]) - 1;
  const float right = p.settings.normalized ? 1 : truncf(p.imageSize[1]) - 1;
  const auto limited = [](float value, float most) { return larger(smaller(value, most), 0.0F); };
  return {limited(box.x1, right), limited(box.y1, bottom), limited(box.x2, right),
          limited(box.y2, bottom)};
}

__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    suppressEachClass(const __grid_constant__ DetectionProblem p) {
  const DetectionSettings& s = p.settings;
  const uint32_t image = blockIdx.x / s.classes;
  const uint32_t label = blockIdx.x % s.classes;
  Suppression rule = p.rule;
  if (static_cast<int>(label) == s.backgroundClass) rule.topK = 0;
  const auto items = scoredItems(
      p.scores.place,
      [&](uint32_t prior) {
        return p.scores.offsetOf((image * s.priors + prior) * s.classes + label);
      },
      [&](float score) { return score > s.scoreThreshold; });
  beginKernel();
  const uint32_t count = suppress(
      rule, items, [&](uint32_t prior) { return clipped(p, decode(p, image, label, prior)); },
      p.survivors);
  const Survivors list = p.survivors.fromList(blockIdx.x);
  for (uint32_t place = count + threadIdx.x; place < list.limit; place += blockDim.x) {
    list.keys[place] = kNoKey;
  }
}

// All places in the lists of an image's classes. Their order breaks ties as the op asks.
struct ListedItems {
  Survivors lists;

  __device__ __forceinline__ Key fetch(uint32_t index) const { return lists.keys[index]; }
  __device__ __forceinline__ Key key(Key listed, uint32_t index) const {
    return listed == kNoKey ? kNoKey : keyOf(rankIn(listed), index);
  }
};

__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    keepBestOfImage(Survivors survivors, uint32_t classes, uint32_t keepTopK, float* rows) {
  const uint32_t image = blockIdx.x;
  const ListedItems items{survivors.fromList(image * classes)};
  beginKernel();
  const Scanned<uint32_t> kept = scanGrid([&](uint32_t other) {
    uint32_t count = 0;
#pragma unroll 16
    for (uint32_t label = 0; label < classes; ++label) {
      count += survivors.counts[other * classes + label];
    }
    return min(count, keepTopK);
  });

  forEachOfBest(items, classes * survivors.limit, keepTopK, [&](uint32_t place, Key key) {
    const Box box = items.lists.boxes[indexIn(key)];
    const float row[kRowColumns] = {static_cast<float>(image),
                                    static_cast<float>(indexIn(key) / survivors.limit),
                                    scoreIn(key),
                                    box.x1,
                                    box.y1,
                                    box.x2,
                                    box.y2};
#pragma unroll
    for (int i = 0; i < kRowColumns; ++i) rows[(kept.before + place) * kRowColumns + i] = row[i];
  });
  zeroUnusedShare(rows, kept.total * kRowColumns, keepTopK * kRowColumns);
}

int64_t listCount(const DetectionSettings& s) { return int64_t{s.images} * s.classes; }
int listLimit(const DetectionSettings& s) { return std::min(s.topK, s.keepTopK); }

}  // namespace

cudaError_t detectionOutput(const Gpu& gpu, cudaStream_t stream, const DetectionSettings& settings,
                            const DetectionOperands& operands, void* workspace) {
  const Survivors survivors = Survivors::in(workspace, listCount(settings), listLimit(settings));
  const Suppression rule(settings.priors, settings.topK, settings.overlapThreshold,
                         !settings.normalized);
  const DetectionProblem problem{
      settings,        Flattened(operands.deltas), Flattened(operands.scores),
      operands.priors, operands.imageSize,         rule,
      survivors};
  const cudaError_t status =
      launch(gpu, stream, {dim3(listCount(settings)), blockFor(settings.priors)}, suppressEachClass,
             problem);
  if (status != cudaSuccess) return status;
  return launch(gpu, stream, {dim3(settings.images), blockFor(settings.classes * survivors.limit)},
                keepBestOfImage, survivors, static_cast<uint32_t>(settings.classes),
                static_cast<uint32_t>(settings.keepTopK), operands.rows);
}

size_t detectionWorkspaceBytes(const DetectionSettings& settings) {
  return Survivors::bytes(listCount(settings), listLimit(settings));
}

}  // namespace saker::kernels
