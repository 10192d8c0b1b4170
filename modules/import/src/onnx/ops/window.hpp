// The attributes that convolutions and pools share.
#pragma once

#include "graph/ops/linear.hpp"
#include "graph/ops/spatial.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {

Window windowOf(const Call& node);
ops::Pool poolOf(const Call& node, ops::Pool::Kind kind);

inline ops::Conv convolutionOf(const Call& node) {
  return {windowOf(node), node.positive("group", 1)};
}

}  // namespace saker::onnx
