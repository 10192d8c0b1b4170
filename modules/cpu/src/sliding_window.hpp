// Which input pixels each position of a sliding window covers.
#pragma once

#include <algorithm>
#include <array>

#include "graph/ops/window.hpp"

namespace saker::cpu {

// Always of three axes; those that the geometry lacks come first and have size 1.
class SlidingWindow {
 public:
  using Point = std::array<int64_t, 3>;

  explicit SlidingWindow(const WindowGeometry& geometry)
      : input_(filled(geometry.input, 1)),
        output_(filled(geometry.output, 1)),
        kernel_(filled(geometry.kernel, 1)),
        strides_(filled(geometry.strides, 1)),
        dilations_(filled(geometry.dilations, 1)),
        padsBegin_(filled(geometry.padsBegin, 0)),
        padsEnd_(filled(geometry.padsEnd, 0)) {}

  int64_t inputPixels() const { return input_[0] * input_[1] * input_[2]; }
  int64_t outputPixels() const { return output_[0] * output_[1] * output_[2]; }
  int64_t taps() const { return kernel_[0] * kernel_[1] * kernel_[2]; }

  // Calls `visit(input pixel, tap)` for each tap inside the input. All are numbered row by row.
  template <class Visit>
  void forEachTap(int64_t outputPixel, const Visit& visit) const {
    const Point origin = originOf(outputPixel);
    Point first;
    Point end;
    for (int axis = 0; axis < 3; ++axis) {
      first[axis] = tapsBefore(axis, -origin[axis]);
      end[axis] = tapsBefore(axis, input_[axis] - origin[axis]);
    }
    for (int64_t z = first[0]; z < end[0]; ++z) {
      for (int64_t y = first[1]; y < end[1]; ++y) {
        const int64_t row =
            (origin[0] + z * dilations_[0]) * input_[1] + origin[1] + y * dilations_[1];
        for (int64_t x = first[2]; x < end[2]; ++x) {
          visit(row * input_[2] + origin[2] + x * dilations_[2],
                (z * kernel_[1] + y) * kernel_[2] + x);
        }
      }
    }
  }

  // How many taps lie inside the input or its padding.
  int64_t paddedTaps(int64_t outputPixel) const {
    const Point origin = originOf(outputPixel);
    int64_t count = 1;
    for (int axis = 0; axis < 3; ++axis) {
      count *= tapsBefore(axis, input_[axis] + padsEnd_[axis] - origin[axis]);
    }
    return count;
  }

 private:
  static Point filled(const Ints& values, int64_t missing) {
    Point point{missing, missing, missing};
    std::ranges::copy_backward(values, point.end());
    return point;
  }

  Point originOf(int64_t outputPixel) const {
    Point origin;
    for (int axis = 2; axis >= 0; --axis) {
      origin[axis] = outputPixel % output_[axis] * strides_[axis] - padsBegin_[axis];
      outputPixel /= output_[axis];
    }
    return origin;
  }

  // How many taps lie less than `distance` from the window's origin.
  int64_t tapsBefore(int axis, int64_t distance) const {
    const int64_t taps = dilations_[axis] > 1 ? ceilDiv(distance, dilations_[axis]) : distance;
    return std::clamp<int64_t>(taps, 0, kernel_[axis]);
  }

  Point input_;
  Point output_;
  Point kernel_;
  Point strides_;
  Point dilations_;
  Point padsBegin_;
  Point padsEnd_;
};

}  // namespace saker::cpu
