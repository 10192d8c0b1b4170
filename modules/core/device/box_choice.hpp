// What the op SelectBoxes does to one box, on either device.
#pragma once

#include <cmath>
#include <cstdint>

#include "host_and_device.hpp"

namespace saker {

enum class BoxCoding : uint8_t {
  Corners,  // x1, y1, x2, y2
  Centre,   // x, y, width, height
  Cells,    // YOLOX: x and y from a cell's corner and logarithmic sizes, all in cells
  Region,   // as Centre, with each value cut to whole pixels first, as cv::dnn does
};

// The cells of strides 8, 16, 32 and on that cover a network's input, finest first, row by row.
struct CellPyramid {
  static constexpr int32_t kFinestStride = 8;
  int32_t width = 0;
  int32_t height = 0;

  SAKER_HOST_DEVICE int32_t columnsAt(int32_t stride) const {
    return (width + stride - 1) / stride;
  }
  SAKER_HOST_DEVICE int32_t cellsAt(int32_t stride) const {
    return columnsAt(stride) * ((height + stride - 1) / stride);
  }
  // Whether that is the number of cells down to stride 32 or 64.
  bool hasCells(int64_t count) const {
    const int64_t usual = cellsAt(8) + cellsAt(16) + cellsAt(32);
    return count == usual || count == usual + cellsAt(64);
  }

  // From Cells to Centre, in pixels.
  SAKER_HOST_DEVICE void decode(int32_t cell, float (&box)[4]) const {
    int32_t stride = kFinestStride;
    for (; cell >= cellsAt(stride); stride *= 2) cell -= cellsAt(stride);
    const int32_t corner[] = {cell % columnsAt(stride), cell / columnsAt(stride)};
    for (int axis = 0; axis < 2; ++axis) {
      box[axis] = (box[axis] + static_cast<float>(corner[axis])) * static_cast<float>(stride);
      box[axis + 2] = expf(box[axis + 2]) * static_cast<float>(stride);
    }
  }
};

// What may change with each frame, and so is an input of the op: all floats, x before y.
struct BoxChoice {
  static constexpr int kFloats = 10;
  static constexpr float kLastClass = 65535;
  float leastScore = 0;
  float mostOverlap = 1;
  float acrossClasses = 0;  // 1 lets a box suppress those of other classes
  float frameSize[2] = {};
  // From a box's coordinates to the frame's.
  float scale[2] = {};
  float offset[2] = {};
  // 1 neither rounds nor clips a box. `frameSize` must then be more than the boxes span.
  float isExact = 0;

  // Gives x1, y1, x2, y2: unless exact, at least one whole pixel, and inside the frame.
  SAKER_HOST_DEVICE void place(BoxCoding coding, float (&box)[4]) const {
    for (int axis = 0; axis < 2; ++axis) {
      const float first = fmaf(box[axis], scale[axis], offset[axis]);
      const float size = box[axis + 2] * scale[axis];
      float& begin = box[axis];
      float& end = box[axis + 2];
      if (isExact != 0) {
        begin = coding == BoxCoding::Corners ? first : first - size / 2;
        end = coding == BoxCoding::Corners ? size + offset[axis] : first + size / 2;
        continue;
      }
      if (coding == BoxCoding::Region) {
        begin = limited(truncf(first) - truncf(size / 2), 0, frameSize[axis] - 1);
        end = begin + truncf(size);
      } else if (coding == BoxCoding::Corners) {
        begin = rintf(first);
        end = rintf(size + offset[axis]);
      } else {
        begin = rintf(first - size / 2);
        end = rintf(first + size / 2);
      }
      begin = limited(begin, 0, frameSize[axis] - 1);
      end = limited(end, begin + 1, frameSize[axis]);
    }
  }

  // Moves a placed box to a copy of the frame that its class has to itself. Whole numbers stay
  // exact.
  SAKER_HOST_DEVICE float shiftOf(int32_t label, int axis) const {
    constexpr int32_t kCopiesInRow = 256;
    const int32_t copy = axis == 0 ? label % kCopiesInRow : label / kCopiesInRow;
    return acrossClasses != 0 ? 0 : static_cast<float>(copy) * frameSize[axis];
  }

  // `least` for a NaN.
  SAKER_HOST_DEVICE static float limited(float value, float least, float most) {
    return fminf(fmaxf(value, least), most);
  }
};
static_assert(sizeof(BoxChoice) == BoxChoice::kFloats * sizeof(float));

// A turned box as the Gaussian that has its centre and its second moments.
struct TurnedBox {
  float x;
  float y;
  float xx;
  float yy;
  float xy;

  // From its corners before it is turned about its centre, in radians.
  SAKER_HOST_DEVICE static TurnedBox of(float x1, float y1, float x2, float y2, float angle) {
    const float along = (x2 - x1) * (x2 - x1) / 12;
    const float across = (y2 - y1) * (y2 - y1) / 12;
    const float cosine = cosf(angle);
    const float sine = sinf(angle);
    return {(x1 + x2) / 2, (y1 + y2) / 2, along * cosine * cosine + across * sine * sine,
            along * sine * sine + across * cosine * cosine, (along - across) * cosine * sine};
  }

  SAKER_HOST_DEVICE float determinant() const { return fmaxf(xx * yy - xy * xy, 0); }

  // ProbIoU, which such heads are trained for: 1 less the Hellinger distance. 0 without an area.
  SAKER_HOST_DEVICE float overlap(const TurnedBox& other) const {
    const TurnedBox mean{x - other.x, y - other.y, (xx + other.xx) / 2, (yy + other.yy) / 2,
                         (xy + other.xy) / 2};
    const float spread = sqrtf(determinant()) * sqrtf(other.determinant());
    if (!(spread > 0)) return 0;
    const float apart =
        (mean.yy * mean.x * mean.x - 2 * mean.xy * mean.x * mean.y + mean.xx * mean.y * mean.y) /
        mean.determinant();
    const float bhattacharyya = apart / 8 + logf(mean.determinant() / spread) / 2;
    return 1 - sqrtf(1 - expf(-fmaxf(bhattacharyya, 0)));
  }
};

}  // namespace saker
