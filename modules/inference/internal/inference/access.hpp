// Between the public tensor and the runtime's.
#pragma once

#include "runtime/context_impl.hpp"
#include "saker/tensor.hpp"

namespace saker::internal {

struct Access {
  static Tensor makeTensor(Array array, int deviceIndex = 0);
  static const Array& arrayOf(const Tensor& tensor);
  // Shares the elements if they are dense and on the host.
  static HostTensor hostTensorOf(const Tensor& tensor);
};

}  // namespace saker::internal
