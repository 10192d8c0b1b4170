// ONNX models and tensors.
#pragma once

#include "import/import.hpp"

namespace saker {

Graph importOnnx(const ModelBytes& bytes, std::map<std::string, std::string>* metadata);

// A serialised TensorProto, in its exact type.
HostTensor parseOnnxTensor(std::string_view bytes);

}  // namespace saker
