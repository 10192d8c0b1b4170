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
  static constexpr int kFloats = 9;
  static constexpr float kLastClass = 65535;
  float leastScore = 0;
  float mostOverlap = 1;
  float acrossClasses = 0;  // 1 lets a box suppress those of other classes
  float frameSize[2] = {};
  // From a box's coordinates to the frame's.
  float scale[2] = {};
  float offset[2] = {};

  // Gives x1, y1, x2, y2: at least one whole pixel, and inside the frame.
  SAKER_HOST_DEVICE void place(BoxCoding coding, float (&box)[4]) const {
    for (int axis = 0; axis < 2; ++axis) {
      const float first = fmaf(box[axis], scale[axis], offset[axis]);
      const float size = box[axis + 2] * scale[axis];
      float& begin = box[axis];
      float& end = box[axis + 2];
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

}  // namespace saker
