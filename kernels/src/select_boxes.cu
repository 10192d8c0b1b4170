// SelectBoxes in two launches: each box's class and place, then suppression among the good ones.
// Turned boxes take a third between these.
#include "kernels/frames.hpp"
#include "suppression.cuh"

namespace saker::kernels {
namespace {

constexpr uint32_t kScoringThreads = 256;
// Enough to share the classes, and few enough that a warp reads whole sectors of one class.
constexpr int32_t kThreadsPerBox = 4;
constexpr int32_t kScoresInFlight = 20;
constexpr uint32_t kSelectedColumns = 7;

struct Rows {
  Place place;
  int32_t imageStride;
  int32_t rowStride;
  int32_t columnStride;

  explicit Rows(const TensorView& view)
      : place(placeOf(view)),
        imageStride(static_cast<int32_t>(view.strides[0])),
        rowStride(static_cast<int32_t>(view.strides[1])),
        columnStride(static_cast<int32_t>(view.strides[2])) {}

  __device__ __forceinline__ float at(int32_t image, int32_t row, int32_t column) const {
    return loadFloat(place.data, place.type,
                     image * imageStride + row * rowStride + column * columnStride);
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

  __device__ __forceinline__ ScoredBoxes from(size_t first) const {
    return {boxes + first, keys + first, labels + first};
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
  Rows angles;
  const BoxChoice* choice;
  ScoredBoxes scored;
};

__global__ void __launch_bounds__(kScoringThreads)
    scoreAndPlaceBoxes(const __grid_constant__ SelectionProblem p) {
  const uint32_t thread = blockIdx.x * kScoringThreads + threadIdx.x;
  const auto index = static_cast<int32_t>(thread / kThreadsPerBox);
  const auto member = static_cast<int32_t>(thread % kThreadsPerBox);
  const int32_t row = min(index, p.count - 1);
  const auto image = static_cast<int32_t>(blockIdx.y);
  const ScoredBoxes scored = p.scored.from(size_t{blockIdx.y} * p.count);
  beginKernel();
  float best = -INFINITY;
  int32_t label = 0;
  const auto scan = [&](const auto* scores) {
    scores += image * p.scores.imageStride + row * p.scores.rowStride;
    for (int32_t first = member; first < p.classCount; first += kScoresInFlight * kThreadsPerBox) {
      float loaded[kScoresInFlight];
#pragma unroll
      for (int32_t i = 0; i < kScoresInFlight; ++i) {
        const int32_t each = first + i * kThreadsPerBox;
        loaded[i] = each < p.classCount ? static_cast<float>(scores[each * p.scores.columnStride])
                                        : -INFINITY;
      }
#pragma unroll
      for (int32_t i = 0; i < kScoresInFlight; ++i) {
        if (!(loaded[i] > best)) continue;
        best = loaded[i];
        label = first + i * kThreadsPerBox;
      }
    }
  };
  if (p.scores.place.type == ElementType::Float16) {
    scan(static_cast<const __half*>(p.scores.place.data));
  } else {
    scan(static_cast<const float*>(p.scores.place.data));
  }
#pragma unroll
  for (int32_t distance = 1; distance < kThreadsPerBox; distance *= 2) {
    const float other = __shfl_xor_sync(kWholeWarp, best, distance);
    const int32_t otherLabel = __shfl_xor_sync(kWholeWarp, label, distance);
    if (other > best || (other == best && otherLabel < label)) {
      best = other;
      label = otherLabel;
    }
  }
  if (member != 0 || index >= p.count) return;

  const BoxChoice choice = *p.choice;
  if (p.objectness.place.data != nullptr) best *= p.objectness.at(image, row, 0);
  const bool isGood = best >= choice.leastScore;
  scored.keys[row] = isGood ? keyOf(rankOf(best), row) : kNoKey;
  if (!isGood) return;
  if (p.classes.place.data != nullptr) {
    label = static_cast<int32_t>(
        BoxChoice::limited(p.classes.at(image, row, 0), 0, BoxChoice::kLastClass));
  }
  float box[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) box[i] = p.boxes.at(image, row, i);
  if (p.coding == BoxCoding::Cells) p.cells.decode(row, box);
  choice.place(p.coding, box);
  scored.boxes[row] = {box[0], box[1], box[2], box[3]};
  scored.labels[row] = label;
}

// A warp for each box. No verdict depends on another, as boxes that are dropped still count.
__global__ void __launch_bounds__(kScoringThreads)
    dropCoveredTurnedBoxes(const __grid_constant__ SelectionProblem p, Key* keptKeys) {
  const auto row =
      static_cast<int32_t>((blockIdx.x * kScoringThreads + threadIdx.x) / kWarpThreads);
  const auto image = static_cast<int32_t>(blockIdx.y);
  const size_t first = size_t{blockIdx.y} * p.count;
  const ScoredBoxes scored = p.scored.from(first);
  beginKernel();
  if (row >= p.count) return;
  const auto turnedAt = [&](int32_t index) {
    const Box box = scored.boxes[index];
    return TurnedBox::of(box.x1, box.y1, box.x2, box.y2, p.angles.at(image, index, 0));
  };
  const Key key = scored.keys[row];
  const BoxChoice choice = *p.choice;
  bool isCovered = false;
  if (key != kNoKey && choice.mostOverlap < 1) {
    const TurnedBox own = turnedAt(row);
    const int32_t label = scored.labels[row];
    constexpr int kLoadsInFlight = 8;
    for (int32_t next = laneInWarp(); next < p.count && !isCovered;
         next += kLoadsInFlight * kWarpThreads) {
      uint32_t better = 0;
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) {
        const int32_t other = min(next + k * static_cast<int32_t>(kWarpThreads), p.count - 1);
        better |= static_cast<uint32_t>(scored.keys[other] > key) << k;
      }
      for (; better != 0 && !isCovered; better &= better - 1) {
        const int32_t other =
            min(next + (__ffs(better) - 1) * static_cast<int32_t>(kWarpThreads), p.count - 1);
        isCovered = (choice.acrossClasses != 0 || scored.labels[other] == label) &&
                    turnedAt(other).overlap(own) > choice.mostOverlap;
      }
    }
  }
  isCovered = __any_sync(kWholeWarp, isCovered);
  if (laneInWarp() == 0) keptKeys[first + row] = isCovered ? kNoKey : key;
}

// A block for each image. Boxes that `areSettled` are only put in order.
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    suppressScoredBoxes(ScoredBoxes ofAll, uint32_t count, const BoxChoice* given, bool areSettled,
                        Survivors lists, float* rowsOfAll) {
  const ScoredBoxes scored = ofAll.from(size_t{blockIdx.x} * count);
  const Survivors survivors = lists.fromList(blockIdx.x);
  float* rows = rowsOfAll + size_t{blockIdx.x} * lists.limit * kSelectedColumns;
  beginKernel();
  const BoxChoice choice = *given;
  // Rounding can take the overlap of equal boxes that are not whole over 1.
  const float mostOverlap = areSettled || choice.mostOverlap >= 1 ? 2 : choice.mostOverlap;
  const auto apartByClass = [&](uint32_t index) {
    const Box box = scored.boxes[index];
    const float x = choice.shiftOf(scored.labels[index], 0);
    const float y = choice.shiftOf(scored.labels[index], 1);
    return Box{box.x1 + x, box.y1 + y, box.x2 + x, box.y2 + y};
  };
  const uint32_t kept =
      suppress(Suppression(count, count, mostOverlap, false), scored, apartByClass, lists);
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

size_t keptKeyBytes(const BoxSelection& selection) {
  return (selection.angles.sizes[0] * selection.angles.sizes[1] + 1) / 2 * 2 * sizeof(Key);
}

}  // namespace

cudaError_t selectBoxes(const Gpu& gpu, cudaStream_t stream, const BoxSelection& selection,
                        void* workspace) {
  const auto images = static_cast<uint32_t>(selection.boxes.sizes[0]);
  const int64_t count = selection.boxes.sizes[1];
  const int64_t total = images * count;
  const SelectionProblem problem{selection.coding,
                                 selection.cells,
                                 static_cast<int32_t>(count),
                                 static_cast<int32_t>(selection.scores.sizes[2]),
                                 Rows(selection.boxes),
                                 Rows(selection.scores),
                                 Rows(selection.objectness),
                                 Rows(selection.classes),
                                 Rows(selection.angles),
                                 selection.choice,
                                 ScoredBoxes::in(workspace, total)};
  const auto withThreadsPerBox = [&](uint32_t threads) {
    const auto blocks =
        static_cast<uint32_t>((count * threads + kScoringThreads - 1) / kScoringThreads);
    return LaunchShape{dim3(blocks, images), dim3(kScoringThreads)};
  };
  cudaError_t status =
      launch(gpu, stream, withThreadsPerBox(kThreadsPerBox), scoreAndPlaceBoxes, problem);
  char* rest = static_cast<char*>(workspace) + ScoredBoxes::bytes(total);
  ScoredBoxes scored = problem.scored;
  const bool areTurned = selection.angles.rank > 0;
  if (status == cudaSuccess && areTurned) {
    scored.keys = reinterpret_cast<Key*>(rest);
    status = launch(gpu, stream, withThreadsPerBox(kWarpThreads), dropCoveredTurnedBoxes, problem,
                    scored.keys);
  }
  if (status != cudaSuccess) return status;
  const Survivors survivors =
      Survivors::in(rest + keptKeyBytes(selection), images, selection.rowCount);
  return launch(gpu, stream, {dim3(images), blockFor(count)}, suppressScoredBoxes, scored,
                static_cast<uint32_t>(count), selection.choice, areTurned, survivors,
                selection.rows);
}

size_t boxSelectionWorkspaceBytes(const BoxSelection& selection) {
  const int64_t images = selection.boxes.sizes[0];
  return ScoredBoxes::bytes(images * selection.boxes.sizes[1]) + keptKeyBytes(selection) +
         Survivors::bytes(images, selection.rowCount);
}

}  // namespace saker::kernels
