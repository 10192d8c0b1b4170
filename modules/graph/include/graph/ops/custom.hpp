// A layer whose code is the user's.
#pragma once

#include "graph/custom_layer.hpp"

namespace saker::ops {

// Inputs and outputs are Float32. It is never folded, as it may keep state between runs.
struct Custom {
  static constexpr OpSignature kSignature{"Custom", 0, kAnyCount};
  std::shared_ptr<CustomLayer> layer;
  int64_t outputsRead = 0;
  Ints ranks;  // of each output, as the nodes after it were promised; kUnknown promises nothing
  SAKER_FIELDS(layer, outputsRead, ranks)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Float32; }
  void infer(Inference& io) const;
};

}  // namespace saker::ops
