// Ops that read or write elements at positions given by a tensor. Indices are Int32 or Int64 and
// negative ones count from the end. One that is out of range is an error on the CPU; a GPU must
// merely stay inside the tensor.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// Inputs: data, indices of the same rank. The output has the indices' shape; each element is the
// data's at its own position, with the index in place of the coordinate along `axis`.
struct GatherElements {
  static constexpr OpSignature kSignature{"GatherElements", 2, 2};
  int64_t axis = 0;
  SAKER_FIELDS(axis)
  void infer(Inference& io) const;
};

// Inputs: data [batch..., k axes, rest...], indices [batch..., any..., k].
// Output: [batch..., any..., rest...].
struct GatherND {
  static constexpr OpSignature kSignature{"GatherND", 2, 2};
  int64_t batchAxes = 0;
  SAKER_FIELDS(batchAxes)
  void infer(Inference& io) const;
};

// How an update meets the element that is there. With Replace, any one of several updates to the
// same place may win.
enum class ScatterMode : uint8_t { Replace, Add, Mul, Max, Min };

// Inputs: data, indices, updates of the indices' shape. The output is the data, updated at the
// places that GatherElements would read.
struct ScatterElements {
  static constexpr OpSignature kSignature{"ScatterElements", 3, 3};
  int64_t axis = 0;
  ScatterMode mode = ScatterMode::Replace;
  SAKER_FIELDS(axis, mode)
  void infer(Inference& io) const;
};

// Inputs: data [k axes, rest...], indices [any..., k], updates [any..., rest...].
struct ScatterND {
  static constexpr OpSignature kSignature{"ScatterND", 3, 3};
  ScatterMode mode = ScatterMode::Replace;
  SAKER_FIELDS(mode)
  void infer(Inference& io) const;
};

}  // namespace saker::ops
