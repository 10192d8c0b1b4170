// The sizes of the values in a run, and the layers that they are too large for.
#pragma once

#include "io_binding.hpp"

namespace saker {

struct Magnitude {
  float peak = 0;  // of the finite elements
  bool isFinite = true;
};

// Measures tensors on the GPU, and waits.
class MagnitudeMeter {
 public:
  explicit MagnitudeMeter(DeviceResources& resources);
  // Of all that hold computed floats.
  Magnitude of(const Frame& frame, std::span<const Operand> operands) const;

 private:
  struct Reading {
    Peaks peaks;
    uint32_t notFinite = 0;
  };
  DeviceResources& resources_;
  Memory reading_;
};

struct RangeSurvey {
  // The layers whose values half cannot hold, or only just.
  WideLayers tooLarge;
  // Where infinities or NaNs begin in half. In float32, all layers that meet them.
  WideLayers notFinite;
  // A convolution or a product in float32 reads one, so it is the frame's own and not half's doing.
  bool isFramesOwn = false;
};

// Runs the executable step by step. An index that is out of range is an error that names its layer.
RangeSurvey surveyRanges(const Executable& executable, DeviceResources& resources,
                         std::span<const Array> inputs);

}  // namespace saker
