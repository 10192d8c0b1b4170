// Counts a layer's arithmetic by cv::dnn's conventions.
#pragma once

#include "graph/graph.hpp"

namespace saker {

// A layer with the shapes of one forward.
struct SizedLayer {
  std::string type;  // as cv::dnn calls it
  std::vector<Shape> inputs;
  std::vector<Shape> outputs;
  std::vector<const Node*> nodes;
};

// 0 for a shape that is not known.
int64_t knownElements(const Shape& shape);

// `values` has the shapes of what the nodes read and write.
int64_t operationsOfLayer(const SizedLayer& layer, const std::deque<TensorInfo>& values);

}  // namespace saker
