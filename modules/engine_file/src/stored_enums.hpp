// The enums that engine files hold. Their values are part of the format: a new enumerator goes at
// the end, and is named here.
#pragma once

#include "codec.hpp"
#include "compile/target.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/recurrent.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/sampling.hpp"
#include "graph/ops/spatial.hpp"

namespace saker::engine_file {

#define SAKER_STORED_ENUM(Enum, last, name)         \
  template <>                                       \
  struct LastOf<Enum> {                             \
    static constexpr Enum kValue = Enum::last;      \
    static constexpr std::string_view kName = name; \
  }

SAKER_STORED_ENUM(DType, BFloat16, "element type");
SAKER_STORED_ENUM(Precision, Bf16, "precision");
SAKER_STORED_ENUM(AutoPad, SameLower, "automatic padding");
SAKER_STORED_ENUM(ops::DetectionOutput::Coding, CenterSize, "box coding");
SAKER_STORED_ENUM(ops::GridSample::Mode, Cubic, "sampling mode");
SAKER_STORED_ENUM(ops::GridSample::Padding, Reflection, "sampling padding");
SAKER_STORED_ENUM(ops::Pad::Mode, Wrap, "padding mode");
SAKER_STORED_ENUM(ops::Pool::Kind, Average, "kind of pooling");
SAKER_STORED_ENUM(ops::Recurrent::Cell, Lstm, "recurrent cell");
SAKER_STORED_ENUM(ops::Recurrent::Activation::Kind, Softplus, "recurrent activation");
SAKER_STORED_ENUM(ops::Reduce::Kind, Product, "kind of reduction");
SAKER_STORED_ENUM(ops::Resize::Mode, Cubic, "resizing mode");
SAKER_STORED_ENUM(ops::Resize::Coordinates, TfCropAndResize, "coordinate transformation");
SAKER_STORED_ENUM(ops::Resize::Rounding, Ceil, "rounding mode");
SAKER_STORED_ENUM(ops::Resize::Aspect, NotSmaller, "aspect policy");
SAKER_STORED_ENUM(ops::ScatterMode, Min, "scatter mode");

#undef SAKER_STORED_ENUM

}  // namespace saker::engine_file
