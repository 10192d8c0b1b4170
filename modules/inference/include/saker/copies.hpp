// Many copies for the price of one wait, as to gather a batch and to hand out its results.
#pragma once

#include "saker/tensor.hpp"

namespace saker {

struct TensorCopy {
  Tensor source;
  Tensor destination;  ///< of the source's type and shape
};

/// Makes the copies, in no particular order, and waits. The tensors must be dense, and may lie on
/// the host or on any GPU. The GPU `deviceIndex` makes those copies that the host cannot. They are
/// ordered after other work as Tensor::copyTo is.
SAKER_API void copyAll(const std::vector<TensorCopy>& copies, int deviceIndex = 0);

}  // namespace saker
