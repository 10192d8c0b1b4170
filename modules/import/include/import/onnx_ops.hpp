// The ONNX ops that the importer takes.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace saker {

// The converters follow the specification up to this opset.
inline constexpr int64_t kNewestOnnxOpset = 27;

// The first opset of a plugin of TensorRT or MMDeploy, which is known by its name in any domain.
inline constexpr int64_t kPlugin = INT64_MAX;

struct OnnxOp {
  std::string_view type;
  int64_t firstOpset = 1;
  std::string_view limits;
};

// Sorted by type.
std::vector<OnnxOp> supportedOnnxOps();

}  // namespace saker
