// SelectBoxes in two launches: each box's class and place, then suppression among the good ones.
#include "kernels/frames.hpp"
#include "suppression.cuh"

namespace saker::kernels {
namespace {

constexpr uint32_t kScoringThreads = 256;
// Enough to share the classes, and few enough that a warp reads several boxes' at once.
constexpr uint32_t kThreadsPerBox = 8;
constexpr uint32_t kSelectedColumns = 7;

struct Rows {
  Place place;
  int32_t rowStride;
  int32_t columnStride;

  explicit Rows(const TensorView& view)
      : place(placeOf(view)),
        rowStride(static_cast<int32_t>(view.strides[0])),
        columnStride(static_cast<int32_t>(view.strides[1])) {}

  __device__ __forceinline__ float at(int32_t row, int32_t column) const {
    return loadFloat(place.data, place.type, row * rowStride + column * columnStride);
  }
};

// An entry for each box. Those under the least score have only their key, kNoKey.
struct ScoredBoxes {
  Box* boxes;
  Key* keys;
  int32_t* labels;

  static size_t bytes(int64_t count) {
    return (count + 1) / 2 * 2 * (sizeof(Box) + sizeof(Key)) +
           (count + 3) / 4 * 4 * sizeof(int32_t);
  }
  static ScoredBoxes in(void* workspace, int64_t count) {
    const int64_t even = (count + 1) / 2 * 2;
    auto* boxes = static_cast<Box*>(workspace);
    auto* keys = reinterpret_cast<Key*>(boxes + even);
    return {boxes, keys, reinterpret_cast<int32_t*>(keys + even)};
  }

  __device__ __forceinline__ Key fetch(uint32_t index) const { return keys[index]; }
  __device__ __forceinline__ Key key(Key fetched, uint32_t /*index*/) const { return fetched; }
};

struct SelectionProblem {
  BoxCoding coding;
  CellPyramid cells;
  int32_t count;
  int32_t classCount;
  Rows boxes;
  Rows scores;
  Rows objectness;
  Rows classes;
  const BoxChoice* choice;
  ScoredBoxes scored;
};

__global__ void __launch_bounds__(kScoringThreads)
    scoreAndPlaceBoxes(const __grid_constant__ SelectionProblem p) {
  const uint32_t thread = blockIdx.x * kScoringThreads + threadIdx.x;
  const auto index = static_cast<int32_t>(thread / kThreadsPerBox);
  const auto member = static_cast<int32_t>(thread % kThreadsPerBox);
  const int32_t row = min(index, p.count - 1);
  beginKernel();
  float best = -INFINITY;
  int32_t label = 0;
#pragma unroll 5
  for (int32_t each = member; each < p.classCount; each += kThreadsPerBox) {
    if (const float score = p.scores.at(row, each); score > best) {
      best = score;
      label = each;
    }
  }
#pragma unroll
  for (uint32_t distance = 1; distance < kThreadsPerBox; distance *= 2) {
    const float other = __shfl_xor_sync(kWholeWarp, best, distance);
    const int32_t otherLabel = __shfl_xor_sync(kWholeWarp, label, distance);
    if (other > best || (other == best && otherLabel < label)) {
      best = other;
      label = otherLabel;
    }
  }
  if (member != 0 || index >= p.count) return;

  const BoxChoice choice = *p.choice;
  if (p.objectness.place.data != nullptr) best *= p.objectness.at(row, 0);
  const bool isGood = best >= choice.leastScore;
  p.scored.keys[row] = isGood ? keyOf(rankOf(best), row) : kNoKey;
  if (!isGood) return;
  if (p.classes.place.data != nullptr) {
    label =
        static_cast<int32_t>(BoxChoice::limited(p.classes.at(row, 0), 0, BoxChoice::kLastClass));
  }
  float box[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) box[i] = p.boxes.at(row, i);
  if (p.coding == BoxCoding::Cells) p.cells.decode(row, box);
  choice.place(p.coding, box);
  p.scored.boxes[row] = {box[0], box[1], box[2], box[3]};
  p.scored.labels[row] = label;
}

__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    suppressScoredBoxes(ScoredBoxes scored, uint32_t count, const BoxChoice* given,
                        Survivors survivors, float* rows) {
  beginKernel();
  const BoxChoice choice = *given;
  const auto apartByClass = [&](uint32_t index) {
    const Box box = scored.boxes[index];
    const float x = choice.shiftOf(scored.labels[index], 0);
    const float y = choice.shiftOf(scored.labels[index], 1);
    return Box{box.x1 + x, box.y1 + y, box.x2 + x, box.y2 + y};
  };
  const uint32_t kept = suppress(Suppression(count, count, choice.mostOverlap, false), scored,
                                 apartByClass, survivors);
  for (uint32_t place = threadIdx.x; place < kept; place += blockDim.x) {
    const Key key = survivors.keys[place];
    const uint32_t index = indexIn(key);
    const Box box = scored.boxes[index];
    const float row[kSelectedColumns] = {static_cast<float>(index),
                                         static_cast<float>(scored.labels[index]),
                                         scoreIn(key),
                                         box.x1,
                                         box.y1,
                                         box.x2,
                                         box.y2};
#pragma unroll
    for (uint32_t i = 0; i < kSelectedColumns; ++i) rows[place * kSelectedColumns + i] = row[i];
  }
  const uint32_t end = survivors.limit * kSelectedColumns;
  for (uint32_t i = kept * kSelectedColumns + threadIdx.x; i < end; i += blockDim.x) rows[i] = -1;
}

}  // namespace

cudaError_t selectBoxes(const Gpu& gpu, cudaStream_t stream, const BoxSelection& selection,
                        void* workspace) {
  const int64_t count = selection.boxes.sizes[0];
  const SelectionProblem problem{selection.coding,
                                 selection.cells,
                                 static_cast<int32_t>(count),
                                 static_cast<int32_t>(selection.scores.sizes[1]),
                                 Rows(selection.boxes),
                                 Rows(selection.scores),
                                 Rows(selection.objectness),
                                 Rows(selection.classes),
                                 selection.choice,
                                 ScoredBoxes::in(workspace, count)};
  const dim3 grid((count * kThreadsPerBox + kScoringThreads - 1) / kScoringThreads);
  const cudaError_t status =
      launch(gpu, stream, {grid, dim3(kScoringThreads)}, scoreAndPlaceBoxes, problem);
  if (status != cudaSuccess) return status;
  const Survivors survivors = Survivors::in(
      static_cast<char*>(workspace) + ScoredBoxes::bytes(count), 1, selection.rowCount);
  return launch(gpu, stream, {dim3(1), blockFor(count)}, suppressScoredBoxes, problem.scored,
                static_cast<uint32_t>(count), selection.choice, survivors, selection.rows);
}

size_t boxSelectionWorkspaceBytes(const BoxSelection& selection) {
  return ScoredBoxes::bytes(selection.boxes.sizes[0]) + Survivors::bytes(1, selection.rowCount);
}

}  // namespace saker::kernels
