// ONNX models and tensors.
#pragma once

#include "import/import.hpp"

namespace saker {

Graph importOnnx(const ModelBytes& bytes);

// A serialised TensorProto, in its exact type.
HostTensor parseOnnxTensor(std::string_view bytes);

}  // namespace saker
