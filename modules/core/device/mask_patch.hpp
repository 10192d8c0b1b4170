// What the op DrawMasks does to one word of a mask, on either device.
#pragma once

#include <cmath>
#include <cstdint>

#include "host_and_device.hpp"

namespace saker {

// Some rows of one object's mask, at a bit for each of the frame's pixels. A bit is set where a
// weighted sum of maps, sampled bilinearly, is over the threshold. All floats, x before y.
struct MaskPatch {
  static constexpr int kFloats = 14;
  static constexpr int kWordBits = 32;
  float firstWord = 0;  // each row begins with a word, whose lowest bit is its first pixel
  float size[2] = {};
  float firstMap = 0;
  float threshold = 0;
  // In the maps' cells: the place of the first pixel, the step to the next, and the limits to both.
  float start[2] = {};
  float step[2] = {};
  float least[2] = {};
  float most[2] = {};
  // Maps that are enlarged by an even factor first, and sampled after that, lose the kink at each
  // cell: a straight line joins the values this far before and after it. At most 0.25.
  float bevel = 0;

  // The weight of a cell's neighbour, at a place that lies so far towards it.
  SAKER_HOST_DEVICE float shareAt(float distance) const {
    if (distance >= bevel) return distance;
    return distance > -bevel ? (distance + bevel) / 2 : 0;
  }
};
static_assert(sizeof(MaskPatch) == MaskPatch::kFloats * sizeof(float));

// The op's inputs. No value in them makes it read outside them.
struct MaskSources {
  const float* maps;
  const float* patches;
  int32_t mapCount;
  int32_t mapSize[2];
  int32_t patchCount;
  int32_t coefficients;

  static MaskSources of(const void* maps, const int64_t* shapeOfMaps, const void* patches,
                        const int64_t* shapeOfPatches) {
    const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
    return {static_cast<const float*>(maps), static_cast<const float*>(patches),
            narrow(shapeOfMaps[0]),          {narrow(shapeOfMaps[2]), narrow(shapeOfMaps[1])},
            narrow(shapeOfPatches[0]),       narrow(shapeOfPatches[1]) - MaskPatch::kFloats};
  }

  SAKER_HOST_DEVICE uint32_t wordAt(int32_t index) const {
    constexpr float kMostSize = 1 << 24;
    const float* row = lastPatchUpTo(index);
    const MaskPatch patch = *reinterpret_cast<const MaskPatch*>(row);
    const int32_t width = whole(patch.size[0], kMostSize);
    const int32_t wordsInRow = (width + MaskPatch::kWordBits - 1) / MaskPatch::kWordBits;
    const int32_t word = index - whole(patch.firstWord, kMostSize);
    if (word < 0 || width == 0 || coefficients > mapCount) return 0;
    if (word / wordsInRow >= whole(patch.size[1], kMostSize)) return 0;

    const int64_t cells = int64_t{mapSize[0]} * mapSize[1];
    const float* first =
        maps + whole(patch.firstMap, static_cast<float>(mapCount - coefficients)) * cells;
    const float y = placeOf(patch, 1, word / wordsInRow);
    const int32_t line = cellOf(patch, 1, y);
    const float upwards = patch.shareAt(static_cast<float>(line) - y);
    const float downwards = patch.shareAt(y - static_cast<float>(line));
    const float* middle = first + line * mapSize[0];
    const float* upper = line > 0 ? middle - mapSize[0] : middle;
    const float* lower = line + 1 < mapSize[1] ? middle + mapSize[0] : middle;
    const auto sumAt = [&](const float* cell) {
      float sum = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 16
#endif
      for (int32_t i = 0; i < coefficients; ++i)
        sum += row[MaskPatch::kFloats + i] * cell[i * cells];
      return sum;
    };
    const auto valueAt = [&](int32_t column) {
      column = column < 0 ? 0 : (column < mapSize[0] ? column : mapSize[0] - 1);
      float own = 0;
      float below = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 16
#endif
      for (int32_t i = 0; i < coefficients; ++i) {
        own += row[MaskPatch::kFloats + i] * middle[i * cells + column];
        below += row[MaskPatch::kFloats + i] * lower[i * cells + column];
      }
      const float value = own + (below - own) * downwards;
      return upwards > 0 ? value + (sumAt(upper + column) - own) * upwards : value;
    };

    // A cell is usually many pixels wide, so its sums are kept.
    const int32_t firstPixel = word % wordsInRow * MaskPatch::kWordBits;
    const int32_t end =
        width - firstPixel < MaskPatch::kWordBits ? width - firstPixel : MaskPatch::kWordBits;
    uint32_t bits = 0;
    int32_t cell = -2;
    float here = 0;
    float right = 0;
    for (int32_t bit = 0; bit < end;) {
      float x = placeOf(patch, 0, firstPixel + bit);
      const int32_t next = cellOf(patch, 0, x);
      const bool follows = next == cell + 1;
      const float left = follows || patch.bevel <= 0 ? here : valueAt(next - 1);
      here = follows ? right : valueAt(next);
      right = valueAt(next + 1);
      cell = next;
      do {
        const float past = x - static_cast<float>(cell);
        const float value =
            here + (right - here) * patch.shareAt(past) + (left - here) * patch.shareAt(-past);
        if (value > patch.threshold) bits |= 1U << bit;
        x = placeOf(patch, 0, firstPixel + ++bit);
      } while (bit < end && cellOf(patch, 0, x) == cell);
    }
    return bits;
  }

  // From 0 to `most`, and 0 for a NaN.
  SAKER_HOST_DEVICE static int32_t whole(float value, float most) {
    return static_cast<int32_t>(value > 0 ? (value < most ? value : most) : 0);
  }

  // Past the outer cells, their values go on.
  SAKER_HOST_DEVICE float placeOf(const MaskPatch& patch, int axis, int32_t pixel) const {
    const auto within = [](float value, float least, float most) {
      return value > least ? (value < most ? value : most) : least;
    };
    const float place = patch.start[axis] + patch.step[axis] * static_cast<float>(pixel);
    return within(within(place, patch.least[axis], patch.most[axis]), -patch.bevel,
                  static_cast<float>(mapSize[axis] - 1) + patch.bevel);
  }

  // The last one whose bevel has begun.
  SAKER_HOST_DEVICE int32_t cellOf(const MaskPatch& patch, int axis, float place) const {
    return whole(place + patch.bevel, static_cast<float>(mapSize[axis] - 1));
  }

  // The first one where all begin later.
  SAKER_HOST_DEVICE const float* lastPatchUpTo(int32_t word) const {
    const int32_t stride = MaskPatch::kFloats + coefficients;
    int32_t first = 0;
    for (int32_t end = patchCount; end - first > 1;) {
      const int32_t middle = (first + end) / 2;
      (patches[middle * stride] <= static_cast<float>(word) ? first : end) = middle;
    }
    return patches + first * stride;
  }
};

}  // namespace saker
