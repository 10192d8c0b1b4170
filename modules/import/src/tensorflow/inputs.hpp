// What a TensorFlow graph says of its inputs.
#pragma once

#include "tensorflow/wiring.hpp"

namespace saker::tensorflow {

struct InputForm {
  std::optional<Shape> shape;  // in TensorFlow's order; absent if nothing tells even the rank
  std::optional<bool> channelsFirst;
};

// From its declaration, and from the first convolution, pooling or product that it reaches.
InputForm formOfInput(const NodeDef& input, const NodeDefs& nodes, const Wiring& wiring);

}  // namespace saker::tensorflow
