// Ops that interpolate a feature map at positions given by their second input. Those positions
// need float32.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// Inputs: data [N,C,H,W], boxes [R,4] as x1, y1, x2, y2, and the image of each box [R], an integer.
// Output: [R,C,height,width]. A bin holds the mean of a regular grid of bilinear samples. A sample
// outside [-1, H] x [-1, W] is 0; the others are clamped into the map.
struct RoiAlign {
  static constexpr OpSignature kSignature{"RoiAlign", 3, 3};
  int64_t height = 1;
  int64_t width = 1;
  int64_t samplingRatio = 0;  // samples along each side of a bin; 0 for its size rounded up
  float spatialScale = 1;
  // Takes 0.5 off the scaled box. Without it, a box is at least 1 wide and high.
  bool halfPixel = true;
  // As ONNX defines it: the largest of all the samples' four weighted corners, in place of the
  // mean.
  bool maximum = false;
  SAKER_FIELDS(height, width, samplingRatio, spatialScale, halfPixel, maximum)
  void infer(Inference& io) const;
};

// Inputs: data [N,C,spatial...], grid [N,output...,spatial rank] of positions from -1 to 1, with
// the last spatial axis first. Output: [N,C,output...].
struct GridSample {
  static constexpr OpSignature kSignature{"GridSample", 2, 2};
  enum class Mode : uint8_t { Nearest, Linear, Cubic };  // Nearest rounds ties to even
  enum class Padding : uint8_t { Zeros, Border, Reflection };
  Mode mode = Mode::Linear;
  Padding padding = Padding::Zeros;
  bool alignCorners = false;  // -1 and 1 are the centres of the outer pixels, not their edges
  SAKER_FIELDS(mode, padding, alignCorners)
  void infer(Inference& io) const;
};

}  // namespace saker::ops
