// How a model takes images.
#pragma once

#include <opencv2/core/types.hpp>

#include "compile/compiler.hpp"

namespace saker::tasks {

struct ImagePort {
  // Fails for a model that takes no image, or has other inputs whose values are unknown.
  explicit ImagePort(const Graph& graph);

  Shape shapeFor(int64_t count, cv::Size size) const;
  // Of all the model's inputs.
  std::vector<std::optional<InputSpec>> specsFor(int64_t count, cv::Size size) const;
  // Of one of the others, which all tell the size or the extent of the blobs.
  HostTensor valuesOf(size_t input, int64_t count, cv::Size size) const;

  std::vector<GraphPort> inputs;
  size_t index = 0;
  DType type = DType::Float32;
  bool hasBatchAxis = true;
  bool channelsLast = false;
  int channels = 3;
  int64_t images = 1;  // that it was exported for; 1 where that is open
  bool batchIsOpen = false;
  cv::Size declaredSize;  // empty where it is open
};

}  // namespace saker::tasks
