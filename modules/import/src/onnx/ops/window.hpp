// The attributes that convolutions and pools share.
#pragma once

#include "graph/ops/linear.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {

Window windowOf(const Call& node);

inline ops::Conv convolutionOf(const Call& node) {
  return {windowOf(node), node.positive("group", 1)};
}

}  // namespace saker::onnx
