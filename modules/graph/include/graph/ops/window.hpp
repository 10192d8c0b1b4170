// The sliding window of convolutions and pooling, over 1 to 3 spatial axes.
#pragma once

#include "graph/op.hpp"

namespace saker {

enum class AutoPad : uint8_t { Explicit, SameUpper, SameLower };

struct Window {
  // An empty list stands for its default: ones, and no padding.
  Ints strides;
  Ints dilations;
  Ints padsBegin;
  Ints padsEnd;
  AutoPad autoPad = AutoPad::Explicit;
  SAKER_FIELDS(strides, dilations, padsBegin, padsEnd, autoPad)
};

// A window with every list filled in and explicit pads, for the spatial sizes of one input.
struct WindowGeometry {
  Shape input;
  Shape output;
  Shape kernel;
  Ints strides;
  Ints dilations;
  Ints padsBegin;
  Ints padsEnd;
  SAKER_FIELDS(input, output, kernel, strides, dilations, padsBegin, padsEnd)

  // Whether each pixel reads the one in its own place, and no other.
  bool isPointwise() const {
    const Ints ones(kernel.size(), 1);
    return kernel == ones && strides == ones && input == output && padsBegin == Ints(ones.size());
  }
};

// `input` and `kernel` are spatial sizes. An unknown one leaves its output size unknown.
WindowGeometry resolveWindow(const Window& window, const Shape& input, const Shape& kernel,
                             bool ceilMode = false);

inline Shape spatialSizes(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

}  // namespace saker
