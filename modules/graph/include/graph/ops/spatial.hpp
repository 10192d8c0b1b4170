// Pooling and resizing.
#pragma once

#include "graph/ops/window.hpp"

namespace saker::ops {

// Data [N,C,...].
struct Pool {
  static constexpr OpSignature kSignature{"Pool"};
  enum class Kind : uint8_t { Max, Average };
  Kind kind = Kind::Max;
  Shape kernel;
  Window window;
  bool ceilMode = false;
  // Whether an average counts the padding. It never counts what ceilMode adds beyond the padding.
  bool countPadding = false;
  SAKER_FIELDS(kind, kernel, window, ceilMode, countPadding)
  void infer(Inference& io) const;
  WindowGeometry geometry(const Shape& data) const;
};

// ONNX's Resize. Inputs: data, roi, scales, sizes; all but the first are optional, and an empty
// tensor counts as left out.
struct Resize {
  static constexpr OpSignature kSignature{"Resize", 1, 4, inputSet({1, 2, 3})};
  enum class Mode : uint8_t { Nearest, Linear, Cubic };
  enum class Coordinates : uint8_t {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixelForNearest,
    TfCropAndResize,
  };
  enum class Rounding : uint8_t { PreferFloor, PreferCeil, Floor, Ceil };
  enum class Aspect : uint8_t { Stretch, NotLarger, NotSmaller };

  Mode mode = Mode::Nearest;
  Coordinates coordinates = Coordinates::HalfPixel;
  Rounding rounding = Rounding::PreferFloor;
  Aspect aspect = Aspect::Stretch;
  Ints axes;  // that the parameters speak of; empty for all
  float cubicCoefficient = -0.75F;
  bool excludeOutside = false;
  bool antialias = false;
  float extrapolationValue = 0;
  SAKER_FIELDS(mode, coordinates, rounding, aspect, axes, cubicCoefficient, excludeOutside,
               antialias, extrapolationValue)
  void infer(Inference& io) const;

  // Every mode is separable: along one axis, output i is the sum over t < tapsPerOutput of
  // weights[i * tapsPerOutput + t] * input[indices[i * tapsPerOutput + t]]. Indices are in range,
  // except that -1 in all of an output's taps stands for extrapolationValue.
  struct AxisTaps {
    int axis = 0;
    int tapsPerOutput = 1;
    std::vector<int32_t> indices;
    std::vector<float> weights;
  };
  // For the axes that change, in rising order. Parameters that are left out are undefined tensors.
  std::vector<AxisTaps> taps(const Shape& data, const HostTensor& roi, const HostTensor& scales,
                             const HostTensor& sizes) const;
};

}  // namespace saker::ops
