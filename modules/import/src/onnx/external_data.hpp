// Tensors that an ONNX model keeps in files beside it.
#pragma once

#include <set>

#include "onnx/model.hpp"

namespace saker::onnx {

class ExternalData {
 public:
  // `modelFile` is empty for a model in memory, which can have no such tensors.
  explicit ExternalData(std::string modelFile) : modelFile_(std::move(modelFile)) {}

  // A tensor's bytes, as the entries of its `external_data` describe.
  HostTensor read(DType type, const Shape& shape, const ByName<std::string>& entries);

 private:
  std::string open(const std::string& location);

  std::string modelFile_;
  std::set<std::string> opened_;
};

}  // namespace saker::onnx
