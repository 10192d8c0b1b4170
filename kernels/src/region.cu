// YOLO's head: a warp decodes each row, and a block suppresses within each class.
#include "kernels/detection.hpp"
#include "suppression.cuh"

namespace saker::kernels {
namespace {

enum Column { kX, kY, kWidth, kHeight, kObjectness, kFirstClass };

struct RegionProblem {
  RegionSettings settings;
  Place input;
  int32_t strides[4];
  Divisor anchors;
  Divisor width;
  Divisor height;
  uint32_t rowCount;
  Teams teams;
  float* rows;
};

__device__ __forceinline__ float squashed(const RegionSettings& s, float value) {
  return s.activated ? value : 1 / (1 + expf(-value));
}

__global__ void __launch_bounds__(kBlockThreads)
    decodeRows(const __grid_constant__ RegionProblem p) {
  const RegionSettings& s = p.settings;
  const bool hasRow = p.teams.row() < p.rowCount;
  uint32_t image = hasRow ? p.teams.row() : 0;
  const uint32_t anchor = p.anchors.split(image);
  const uint32_t x = p.width.split(image);
  const uint32_t y = p.height.split(image);
  const uint32_t columns = kFirstClass + s.classes;
  const int32_t first =
      image * p.strides[0] + anchor * columns * p.strides[1] + y * p.strides[2] + x * p.strides[3];
  const auto channel = [&](uint32_t column) {
    return loadFloat(p.input.data, p.input.type,
                     static_cast<int32_t>(first + column * p.strides[1]));
  };
  const auto overClasses = [&](float result, auto term, auto combine) {
    for (uint32_t column = kFirstClass + p.teams.member(); column < columns;
         column += p.teams.size()) {
      result = combine(result, term(channel(column)));
    }
    return p.teams.combined(result, combine);
  };
  beginKernel();

  float most = 0;
  float sum = 1;
  if (s.softmax) {
    most = overClasses(
        -INFINITY, [](float value) { return value; }, [](float a, float b) { return fmaxf(a, b); });
    sum = overClasses(
        0, [most](float value) { return expf(value - most); }, Add{});
  }
  if (!hasRow) return;
  const float objectness = squashed(s, channel(kObjectness));
  const auto decoded = [&](uint32_t column, float value) {
    if (column >= kFirstClass) {
      const float score = objectness * (s.softmax ? expf(value - most) / sum : squashed(s, value));
      return score > s.scoreThreshold && objectness >= s.minObjectness ? score : 0;
    }
    if (column == kObjectness) return objectness;
    if (column >= kWidth) {
      return (s.activated ? 4 * value * value : expf(value)) * s.anchors[anchor][column - kWidth];
    }
    const float inCell = (squashed(s, value) - 0.5F) * s.centerScale + 0.5F;
    return column == kX ? (x + inCell) / p.width.value : (y + inCell) / p.height.value;
  };
  for (uint32_t column = p.teams.member(); column < columns; column += p.teams.size()) {
    p.rows[p.teams.row() * columns + column] = decoded(column, channel(column));
  }
}

__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    zeroSuppressedScores(float* allRows, uint32_t classes, Suppression rule, Survivors survivors) {
  const uint32_t columns = kFirstClass + classes;
  float* rows = allRows + blockIdx.x / classes * rule.candidates * columns;
  float* scores = rows + kFirstClass + blockIdx.x % classes;
  const auto items = scoredItems(
      {scores, ElementType::Float32}, [=](uint32_t row) { return row * columns; },
      [](float score) { return score != 0; });
  const auto boxOf = [=](uint32_t index) {
    const float* row = rows + index * columns;
    return Box::around(row[kX], row[kY], row[kWidth], row[kHeight]);
  };
  beginKernel();
  const uint32_t count = suppress(rule, items, boxOf, survivors);
  for (uint32_t row = threadIdx.x; row < rule.candidates; row += blockDim.x) {
    scores[row * columns] = 0;
  }
  __syncthreads();
  for (uint32_t place = threadIdx.x; place < count; place += blockDim.x) {
    const Key key = survivors.fromList(blockIdx.x).keys[place];
    scores[indexIn(key) * columns] = scoreIn(key);
  }
}

uint32_t rowsPerImage(const RegionSettings& settings, const TensorView& input) {
  return static_cast<uint32_t>(input.sizes[2] * input.sizes[3] * settings.anchorCount);
}

}  // namespace

cudaError_t region(const Gpu& gpu, cudaStream_t stream, const RegionSettings& settings,
                   const TensorView& input, float* rows, void* workspace) {
  const uint32_t perImage = rowsPerImage(settings, input);
  const auto rowCount = static_cast<uint32_t>(input.sizes[0] * perImage);
  RegionProblem problem{settings,
                        placeOf(input),
                        {},
                        Divisor(settings.anchorCount),
                        Divisor(input.sizes[3]),
                        Divisor(input.sizes[2]),
                        rowCount,
                        Teams(rowCount, kWarpThreads, 1),
                        rows};
  std::copy_n(input.strides, 4, problem.strides);
  const cudaError_t status = launch(gpu, stream, problem.teams.launchShape(), decodeRows, problem);
  if (status != cudaSuccess || settings.overlapThreshold <= 0) return status;
  const int64_t lists = input.sizes[0] * settings.classes;
  return launch(gpu, stream, {dim3(lists), blockFor(perImage)}, zeroSuppressedScores, rows,
                static_cast<uint32_t>(settings.classes),
                Suppression(perImage, perImage, settings.overlapThreshold, false),
                Survivors::in(workspace, lists, perImage));
}

size_t regionWorkspaceBytes(const RegionSettings& settings, const TensorView& input) {
  if (settings.overlapThreshold <= 0) return 0;
  return Survivors::bytes(input.sizes[0] * settings.classes, rowsPerImage(settings, input));
}

}  // namespace saker::kernels
