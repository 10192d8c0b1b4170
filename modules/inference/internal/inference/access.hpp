// Between the public tensor and engine and what stands behind them.
#pragma once

#include "runtime/context_impl.hpp"
#include "saker/tensor.hpp"

namespace saker {
class Engine;
class EngineState;
}  // namespace saker

namespace saker::internal {

struct Access {
  static Tensor makeTensor(Array array, int deviceIndex = 0);
  static const Array& arrayOf(const Tensor& tensor);
  // Shares the elements if they are dense and on the host.
  static HostTensor hostTensorOf(const Tensor& tensor);
  static EngineState& stateOf(const Engine& engine);
};

}  // namespace saker::internal
